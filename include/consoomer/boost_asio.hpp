#pragma once

// consoomer::BoostAsyncTransport, on the program's own Boost.Asio. docs/event-loops.md is its manual.

#include <consoomer/consoomer.hpp>
#include <consoomer/detail/async/async_consumer.hpp>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility> // some releases of Asio need it first

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/version.hpp>

#define CONSOOMER_ASIO_ADAPTER boost_asio
#define CONSOOMER_ASIO_HAS_CANCELLATION (BOOST_ASIO_VERSION >= 101900)
#ifdef BOOST_ASIO_HAS_CO_AWAIT
#define CONSOOMER_ASIO_HAS_CO_AWAIT 1
#else
#define CONSOOMER_ASIO_HAS_CO_AWAIT 0
#endif

#if CONSOOMER_ASIO_HAS_CANCELLATION
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

namespace consoomer::detail::boost_asio {
namespace net = ::boost::asio;
}

#include <consoomer/detail/async/asio_transport.hpp>

#undef CONSOOMER_ASIO_ADAPTER
#undef CONSOOMER_ASIO_HAS_CANCELLATION
#undef CONSOOMER_ASIO_HAS_CO_AWAIT

namespace consoomer {
/// `AsyncTransport` for Boost.Asio. It has the same methods, which detail/async/asio_transport.hpp describes.
using BoostAsyncTransport = detail::boost_asio::AsyncTransport;
} // namespace consoomer
