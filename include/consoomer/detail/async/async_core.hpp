#pragma once

#include <consoomer/detail/async/async_operation.hpp>
#include <consoomer/transport.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

namespace consoomer {

/// Options for `AsyncTransport::async_consume`.
struct AsyncConsumeOptions {
    /// How many handlers may be running or suspended at once. `max_unacked_messages` limits this too.
    std::size_t concurrency = 1;
};

namespace detail {

/// All of an asynchronous transport that does not depend on Asio. Each operation's `Begin` is one method here, and
/// asio_transport.hpp has the contracts. Thread-safe.
class CONSOOMER_API AsyncCore : public std::enable_shared_from_this<AsyncCore> {
public:
    AsyncCore(Transport transport, std::shared_ptr<OperationRegistry> registry);

    [[nodiscard]] Transport& transport() noexcept { return transport_; }

    Canceller connect(AsyncOperation& operation);
    Canceller setup(AsyncOperation& operation);
    /// With a `request`, the envelope is the reply to it.
    Canceller send(AsyncOperation& operation, const Envelope& envelope, const Envelope* request);
    Canceller flush(AsyncOperation& operation);
    Canceller request(AsyncOperation& operation, const Envelope& envelope, Duration timeout);
    Canceller get(AsyncOperation& operation, Duration timeout);
    Canceller stop_consuming(AsyncOperation& operation);
    Canceller close(AsyncOperation& operation);

    /// For the destructor of the transport: closes it in the background.
    void dispose() noexcept;

private:
    friend class AsyncConsumer;

    [[nodiscard]] TransportState& open_state();
    void begin_close(const std::stop_source& stop, Callback done);
    /// A callback that fails with the first refused send that nobody was told of, if it would succeed otherwise.
    [[nodiscard]] Callback reporting_refusals(Callback done);

    Transport transport_;
    std::shared_ptr<OperationRegistry> registry_;
    struct Refusals;
    std::shared_ptr<Refusals> refusals_;
    /// Lets a consumer see a stop that has yet to reach the loop.
    std::atomic<std::uint64_t> stops_begun_{0};
};

} // namespace detail

} // namespace consoomer
