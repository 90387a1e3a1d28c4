#pragma once

// consoomer::AsyncTransport, on the program's own standalone Asio. docs/event-loops.md is its manual.

#include <consoomer/consoomer.hpp>
#include <consoomer/detail/async/async_consumer.hpp>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility> // some releases of Asio need it first

#include <asio/any_io_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/dispatch.hpp>
#include <asio/execution_context.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/version.hpp>

#define CONSOOMER_ASIO_ADAPTER standalone_asio
#define CONSOOMER_ASIO_HAS_CANCELLATION (ASIO_VERSION >= 101900)
#ifdef ASIO_HAS_CO_AWAIT
#define CONSOOMER_ASIO_HAS_CO_AWAIT 1
#else
#define CONSOOMER_ASIO_HAS_CO_AWAIT 0
#endif

#if CONSOOMER_ASIO_HAS_CANCELLATION
#include <asio/associated_cancellation_slot.hpp>
#endif

namespace consoomer::detail::standalone_asio {
namespace net = ::asio;
}

#include <consoomer/detail/async/asio_transport.hpp>

#undef CONSOOMER_ASIO_ADAPTER
#undef CONSOOMER_ASIO_HAS_CANCELLATION
#undef CONSOOMER_ASIO_HAS_CO_AWAIT

namespace consoomer {
/// A transport for standalone Asio. Its methods are described in detail/async/asio_transport.hpp.
using AsyncTransport = detail::standalone_asio::AsyncTransport;
} // namespace consoomer
