// `AsyncTransport` and `BoostAsyncTransport`. Include consoomer/asio.hpp or consoomer/boost_asio.hpp for them. It has
// no include guard: see asio_operation.hpp.

#include <consoomer/detail/async/asio_operation.hpp>
#if CONSOOMER_ASIO_HAS_CO_AWAIT
#include <consoomer/detail/async/asio_consume.hpp>
#endif

namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER {

/// A `Transport` for a program that runs Asio. Nothing here blocks, and any thread may call any method.
///
/// Each operation does what the `Transport` method of its name does, by the same deadlines. It takes any completion
/// token, and completes as `void(std::exception_ptr)` or `void(std::exception_ptr, Result)` on the handler's executor,
/// never from within the call. Until then it counts as outstanding work. Errors go to the handler, wrong arguments
/// included. A terminal or partial cancellation ends it with `Cancelled`, unless it says otherwise below.
class AsyncTransport {
public:
    using executor_type = net::any_io_executor;

    /// Validates, or throws `InvalidArgument`. No I/O and no thread yet.
    AsyncTransport(executor_type executor, std::string_view dsn)
        : AsyncTransport{std::move(executor), Transport{dsn}} {}
    AsyncTransport(executor_type executor, Options options)
        : AsyncTransport{std::move(executor), Transport{std::move(options)}} {}
    /// Takes over a transport, which may have been in use.
    AsyncTransport(executor_type executor, Transport transport)
        : launcher_{std::move(executor)}, core_{std::make_shared<AsyncCore>(std::move(transport), launcher_.registry)} {
    }

    /// Open operations go with it. One that was moved from can only be assigned to or destroyed.
    AsyncTransport(AsyncTransport&& other) noexcept = default;
    AsyncTransport& operator=(AsyncTransport&& other) noexcept {
        if (this != &other) {
            const AsyncTransport previous{std::move(*this)};
            launcher_ = std::move(other.launcher_);
            core_ = std::move(other.core_);
        }
        return *this;
    }

    /// Does what `async_close` does, in the background, and only logs. The destructor of the execution context waits up
    /// to two seconds for that.
    ~AsyncTransport() {
        if (core_) {
            core_->dispose();
        }
    }

    [[nodiscard]] executor_type get_executor() const noexcept { return launcher_.executor; }

    template <class Token = DefaultToken>
    auto async_connect(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::connect, core()), std::forward<Token>(token));
    }

    template <class Token = DefaultToken>
    auto async_setup(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::setup, core()), std::forward<Token>(token));
    }

    /// Completes on the confirm, whatever `publisher_confirms` says. Sends leave in the order in which they were begun.
    /// One that finds the window full waits up to `write_timeout`; while 256 MiB wait, further ones get `Timeout` at
    /// once. After a cancellation, the error says whether the message may have arrived.
    ///
    /// With the token `detached`, a failure is logged and fails the next `async_flush` or `async_close`.
    template <class Token = DefaultToken>
    auto async_send(Envelope envelope, Token&& token = {}) {
        return launcher_.launch<void>(sending(std::move(envelope), std::nullopt), std::forward<Token>(token));
    }

    /// Completes after all sends that were begun before it. It fails only for those that were `detached`.
    template <class Token = DefaultToken>
    auto async_flush(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::flush, core()), std::forward<Token>(token));
    }

    /// Completes with a `std::vector<Envelope>`, which is empty if `timeout` passes first or consuming is stopped.
    /// `Duration::max()` is no limit. Any type of cancellation ends it, and leaves its messages to the next one.
    /// A close ends it with `Closed`.
    template <class Token = DefaultToken>
    auto async_get(Duration timeout, Token&& token = {}) {
        return launcher_.launch<std::vector<Envelope>>(getting(timeout), std::forward<Token>(token));
    }
    /// Waits for the `read_timeout` of the options.
    template <class Token = DefaultToken>
        requires(!std::is_convertible_v<Token, Duration>)
    auto async_get(Token&& token = {}) {
        return async_get(options().connection.read_timeout, std::forward<Token>(token));
    }

    /// As on `Transport`, where they never block either.
    bool ack(const Envelope& envelope) { return transport().ack(envelope); }
    bool reject(const Envelope& envelope) { return transport().reject(envelope); }
    bool requeue(const Envelope& envelope) { return transport().requeue(envelope); }

#if CONSOOMER_ASIO_HAS_CO_AWAIT
    /// Awaits `handler(envelope)` for each message, up to `concurrency` at once, and settles the message as `consume()`
    /// does. The handlers run on the executor of the token's handler, and so side by side unless that is a strand or
    /// has one thread.
    ///
    /// It outlives outages, and fails only for a permanent error. A cancellation, `async_stop_consuming` or a close
    /// ends it without an error, once the running handlers have ended. After a close, their messages come again.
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
    /// One message at a time, in order.
    template <class Handler, class Token = DefaultToken>
        requires(!std::is_convertible_v<Token, AsyncConsumeOptions>)
    auto async_consume(Handler handler, Token&& token = {}) {
        return async_consume(std::move(handler), AsyncConsumeOptions{}, std::forward<Token>(token));
    }
#endif

    /// It never fails. A cancellation only ends the wait for the broker's answer.
    template <class Token = DefaultToken>
    auto async_stop_consuming(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::stop_consuming, core()), std::forward<Token>(token));
    }

    /// Completes with the reply, an `Envelope`.
    template <class Token = DefaultToken>
    auto async_request(Envelope envelope, Duration timeout, Token&& token = {}) {
        return launcher_.launch<Envelope>(requesting(std::move(envelope), timeout), std::forward<Token>(token));
    }

    template <class Token = DefaultToken>
    auto async_reply(Envelope request, Envelope response, Token&& token = {}) {
        return launcher_.launch<void>(sending(std::move(response), std::move(request)), std::forward<Token>(token));
    }

    /// Gives the sends that were begun, and the acks, `rpc_timeout` to reach the broker. Other open operations end
    /// with `Closed`, and so do later ones. A cancellation cuts the wait short.
    template <class Token = DefaultToken>
    auto async_close(Token&& token = {}) {
        return launcher_.launch<void>(std::bind_front(&AsyncCore::close, core()), std::forward<Token>(token));
    }

    [[nodiscard]] Metrics metrics() const { return core()->transport().metrics(); }
    [[nodiscard]] Health health() const { return core()->transport().health(); }
    [[nodiscard]] const Options& options() const { return core()->transport().options(); }

    /// The same transport with its other calls, for a thread that may block. Do not move from it.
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
