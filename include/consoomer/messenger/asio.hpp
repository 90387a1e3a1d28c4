#pragma once

// consoomer::messenger::AsyncBus, on the program's own standalone Asio. docs/event-loops.md is its manual.

#include <consoomer/asio.hpp>
#include <consoomer/messenger/detail/async_bus.hpp>
#include <consoomer/messenger/messenger.hpp>

namespace consoomer::messenger {
/// A bus for standalone Asio. Its methods are described in detail/async_bus.hpp.
using AsyncBus = detail::messaging::AsyncBus<detail::standalone_asio::Launcher>;
} // namespace consoomer::messenger
