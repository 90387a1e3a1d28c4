#pragma once

// consoomer::messenger::BoostAsyncBus, on the program's own Boost.Asio. docs/event-loops.md is its manual.

#include <consoomer/boost_asio.hpp>
#include <consoomer/messenger/detail/async_bus.hpp>
#include <consoomer/messenger/messenger.hpp>

namespace consoomer::messenger {
/// detail/async_bus.hpp has its methods and their contracts.
using BoostAsyncBus = detail::messaging::AsyncBus<detail::boost_asio::Launcher>;
} // namespace consoomer::messenger
