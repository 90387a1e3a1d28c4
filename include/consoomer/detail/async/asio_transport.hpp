// `AsyncTransport` and `BoostAsyncTransport`. Include consoomer/asio.hpp or consoomer/boost_asio.hpp for them. It has
// no include guard: see asio_operation.hpp.

#include <consoomer/detail/async/asio_operation.hpp>
#if CONSOOMER_ASIO_HAS_CO_AWAIT
#include <consoomer/detail/async/asio_consume.hpp>
#endif

namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER {

/// A `Transport` for a program that runs on Asio. No method blocks, and you may call each from any thread.
///
/// Each `async_` operation does what the `Transport` method of that name does, with the same deadlines. It takes any
/// completion token, and completes as `void(std::exception_ptr)` or `void(std::exception_ptr, Result)`. The handler
/// runs on its own executor, and never from within the call. Until then, the operation counts as outstanding work.
///
/// All errors go to the handler, even those about wrong arguments. A terminal or partial cancellation ends an operation
/// with `Cancelled`, unless its description says otherwise.
class AsyncTransport {
public:
    using executor_type = net::any_io_executor;

    /// Checks the DSN, and throws `InvalidArgument` if it is wrong. It does not connect or start a thread yet.
    AsyncTransport(executor_type executor, std::string_view dsn)
        : AsyncTransport{std::move(executor), Transport{dsn}} {}
    /// The same, with options that were built in code.
    AsyncTransport(executor_type executor, Options options)
        : AsyncTransport{std::move(executor), Transport{std::move(options)}} {}
    /// Takes over an existing transport, which may have been used already.
    AsyncTransport(executor_type executor, Transport transport)
        : launcher_{std::move(executor)}, core_{std::make_shared<AsyncCore>(std::move(transport), launcher_.registry)} {
    }

    /// Open operations move along. A transport that was moved from can only be assigned to or destroyed.
    AsyncTransport(AsyncTransport&& other) noexcept = default;
    AsyncTransport& operator=(AsyncTransport&& other) noexcept {
        if (this != &other) {
            const AsyncTransport previous{std::move(*this)};
            launcher_ = std::move(other.launcher_);
            core_ = std::move(other.core_);
        }
        return *this;
    }

    /// Closes the transport in the background, as `async_close` does, and logs a failure. The destructor of the
    /// execution context waits up to two seconds for that.
    ~AsyncTransport() {
        if (core_) {
            core_->dispose();
        }
    }

    [[nodiscard]] executor_type get_executor() const noexcept { return launcher_.executor; }

    /// Connects now instead of on first use.
    template <class Token = DefaultToken>
    auto async_connect(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::connect, core()), std::forward<Token>(token));
    }

    /// Creates the exchange, the queues and the bindings.
    template <class Token = DefaultToken>
    auto async_setup(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::setup, core()), std::forward<Token>(token));
    }

    /// Sends a message, and completes when the broker has confirmed it, whatever `publisher_confirms` says. Messages
    /// leave in the order in which their sends were started.
    ///
    /// While `max_unconfirmed` sends are open, a send waits up to `write_timeout` for its turn. If 256 MiB are waiting
    /// like that, further sends fail at once with `Timeout`. After a cancellation, `Error::may_have_arrived()` says
    /// whether the broker may have the message.
    ///
    /// With the token `detached`, a failure is logged, and the next `async_flush` or `async_close` fails with it.
    template <class Token = DefaultToken>
    auto async_send(Envelope envelope, Token&& token = {}) {
        return launcher_.launch<void>(sending(std::move(envelope), std::nullopt), std::forward<Token>(token));
    }

    /// Completes when all the sends that were started before it have ended. It fails only if a `detached` one failed.
    template <class Token = DefaultToken>
    auto async_flush(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::flush, core()), std::forward<Token>(token));
    }

    /// Waits for messages, and completes with a `std::vector<Envelope>`. That is empty if `timeout` passes first or if
    /// receiving is stopped. `Duration::max()` means no limit. Any type of cancellation ends the operation without
    /// losing a message: the next one gets it. If the transport is closed, it fails with `Closed`.
    template <class Token = DefaultToken>
    auto async_get(Duration timeout, Token&& token = {}) {
        return launcher_.launch<std::vector<Envelope>>(getting(timeout), std::forward<Token>(token));
    }
    /// The same, with the option `read_timeout` as the timeout.
    template <class Token = DefaultToken>
        requires(!std::is_convertible_v<Token, Duration>)
    auto async_get(Token&& token = {}) {
        return async_get(options().connection.read_timeout, std::forward<Token>(token));
    }

    /// See `Transport::ack`, which never blocks.
    bool ack(const Envelope& envelope) { return transport().ack(envelope); }
    /// See `Transport::reject`.
    bool reject(const Envelope& envelope) { return transport().reject(envelope); }
    /// See `Transport::requeue`.
    bool requeue(const Envelope& envelope) { return transport().requeue(envelope); }

#if CONSOOMER_ASIO_HAS_CO_AWAIT
    /// Runs the coroutine `handler(envelope)` for each message, up to `concurrency` at once, and then settles the
    /// message as `Transport::consume` does. The coroutines run on the executor of the completion handler, so they run
    /// in parallel unless that is a strand or has only one thread.
    ///
    /// It keeps going through outages, and fails only for an error that waiting cannot mend. A cancellation,
    /// `async_stop_consuming` or a close ends it without an error, once the running handlers have ended. After a close,
    /// the messages of those handlers are delivered again.
    template <class Handler, class Token = DefaultToken>
    auto async_consume(Handler handler, AsyncConsumeOptions options, Token&& token = {}) {
        using Awaitable = std::invoke_result_t<Handler&, const Envelope&>;
        static_assert(std::is_same_v<Awaitable, net::awaitable<void>>,
                      "a handler is a coroutine that returns awaitable<void>: co_return to ack, throw "
                      "consoomer::Reject to reject");
        // Shared, since a lambda's coroutine refers to the lambda.
        auto call = [shared = std::make_shared<Handler>(std::move(handler))](const Envelope& envelope) {
            return std::invoke(*shared, envelope);
        };
        return launcher_.launch<void, ConsumeWork<Awaitable>>({launcher_, core(), std::move(call), options},
                                                              std::forward<Token>(token));
    }
    /// The same, with one message at a time, in order.
    template <class Handler, class Token = DefaultToken>
        requires(!std::is_convertible_v<Token, AsyncConsumeOptions>)
    auto async_consume(Handler handler, Token&& token = {}) {
        return async_consume(std::move(handler), AsyncConsumeOptions{}, std::forward<Token>(token));
    }
#endif

    /// Stops receiving, and never fails. A cancellation only ends the wait for the broker's answer.
    template <class Token = DefaultToken>
    auto async_stop_consuming(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::stop_consuming, core()), std::forward<Token>(token));
    }

    /// Sends a request, and completes with the reply, which is an `Envelope`.
    template <class Token = DefaultToken>
    auto async_request(Envelope envelope, Duration timeout, Token&& token = {}) {
        return launcher_.launch<Envelope>(requesting(std::move(envelope), timeout), std::forward<Token>(token));
    }

    /// Answers a request that you received.
    template <class Token = DefaultToken>
    auto async_reply(Envelope request, Envelope response, Token&& token = {}) {
        return launcher_.launch<void>(sending(std::move(response), std::move(request)), std::forward<Token>(token));
    }

    /// Waits up to `rpc_timeout` for open sends and acks to reach the broker, and disconnects. Other open operations
    /// fail with `Closed`, and so do later ones. A cancellation cuts the wait short.
    template <class Token = DefaultToken>
    auto async_close(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::close, core()), std::forward<Token>(token));
    }

    [[nodiscard]] Metrics metrics() const { return core()->transport().metrics(); }
    [[nodiscard]] Health health() const { return core()->transport().health(); }
    [[nodiscard]] const Options& options() const { return core()->transport().options(); }

    /// The underlying transport, whose blocking calls you can use on a thread that may block. Do not move from it.
    [[nodiscard]] Transport& transport() { return core()->transport(); }

private:
    [[nodiscard]] const std::shared_ptr<AsyncCore>& core() const {
        if (!core_) {
            throw InvalidArgument{"this transport has been moved from; use the one that it was moved to"};
        }
        return core_;
    }

    // An operation may be begun after the transport has gone, so these hold all that it needs.
    [[nodiscard]] AsyncOperation::Begin sending(Envelope envelope, std::optional<Envelope> request) const {
        return
            [owner = core(), envelope = std::move(envelope), request = std::move(request)](AsyncOperation& operation) {
                return owner->send(operation, envelope, request ? &*request : nullptr);
            };
    }
    [[nodiscard]] AsyncOperation::Begin getting(Duration timeout) const {
        return [owner = core(), timeout](AsyncOperation& operation) { return owner->get(operation, timeout); };
    }
    [[nodiscard]] AsyncOperation::Begin requesting(Envelope envelope, Duration timeout) const {
        return [owner = core(), envelope = std::move(envelope), timeout](AsyncOperation& operation) {
            return owner->request(operation, envelope, timeout);
        };
    }

    Launcher launcher_;
    std::shared_ptr<AsyncCore> core_;
};

} // namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER
