#pragma once

// consoomer::messenger::BoostAsyncBus, on the program's own Boost.Asio. docs/event-loops.md is its manual.

#include <consoomer/boost_asio.hpp>
#include <consoomer/messenger/detail/async_bus.hpp>
#include <consoomer/messenger/messenger.hpp>

namespace consoomer::messenger {
/// `AsyncBus` for Boost.Asio. It has the same methods, which detail/async_bus.hpp describes.
using BoostAsyncBus = detail::messaging::AsyncBus<detail::boost_asio::Launcher>;
} // namespace consoomer::messenger
