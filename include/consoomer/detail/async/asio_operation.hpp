// Carries an `AsyncOperation` to its handler. It has no include guard, since it is compiled once for each kind of Asio:
// see consoomer/asio.hpp, which defines the macros and includes the other headers.

namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER {

/// Ties the registry to the life of an execution context.
class RegistryService final : public net::execution_context::service {
public:
    /// Asio looks services up by this name.
    static inline net::execution_context::id id;

    explicit RegistryService(net::execution_context& context) : service{context} {}

    [[nodiscard]] static const std::shared_ptr<OperationRegistry>& of(const net::any_io_executor& executor) {
        return net::use_service<RegistryService>(net::query(executor, net::execution::context)).registry_;
    }

private:
    void shutdown() override { registry_->shut_down(); }

    std::shared_ptr<OperationRegistry> registry_ = std::make_shared<OperationRegistry>();
};

/// Keeps the I/O executor busy while it is open, and goes through that executor when it has ended.
class IoOperation : public AsyncOperation {
protected:
    IoOperation(const net::any_io_executor& executor, bool detached)
        : AsyncOperation{detached},
          executor_{net::require(net::prefer(executor, net::execution::outstanding_work.tracked),
                                 net::execution::blocking.never)} {}

    void release_executor() noexcept { executor_.reset(); }

private:
    virtual void dispatch_handler(std::shared_ptr<IoOperation> self) = 0;

    void post() final {
        executor_->execute([self = std::static_pointer_cast<IoOperation>(shared_from_this())] {
            if (self->retire()) {
                self->release_executor();
                self->dispatch_handler(self);
            }
        });
    }

    std::optional<net::any_io_executor> executor_;
};

template <class Result>
struct SignatureOf {
    using Type = void(std::exception_ptr, Result);
};
template <>
struct SignatureOf<void> {
    using Type = void(std::exception_ptr);
};

/// `Result` is void, one envelope or all of them.
template <class Result, class Handler>
class HandlerOperation final : public IoOperation {
public:
    HandlerOperation(const net::any_io_executor& executor, Handler handler)
        : IoOperation{executor, std::is_same_v<Handler, DetachedHandler>},
          work_{std::in_place, net::get_associated_executor(handler, executor)}, handler_{std::move(handler)} {}

    void listen_for_cancellation() {
#if CONSOOMER_ASIO_HAS_CANCELLATION
        if (auto slot = net::get_associated_cancellation_slot(*handler_); slot.is_connected()) {
            slot.template emplace<Cancellation>(weak_from_this());
        }
#endif
    }

private:
    using DetachedHandler = net::async_result<net::detached_t, void(std::exception_ptr)>::completion_handler_type;
    using Work = net::executor_work_guard<net::associated_executor_t<Handler, net::any_io_executor>>;

#if CONSOOMER_ASIO_HAS_CANCELLATION
    struct Cancellation {
        explicit Cancellation(std::weak_ptr<AsyncOperation> its_operation) : operation{std::move(its_operation)} {}

        void operator()(net::cancellation_type type) const {
            if (const auto open = operation.lock(); open && type != net::cancellation_type::none) {
                open->cancel(type == net::cancellation_type::total);
            }
        }

        std::weak_ptr<AsyncOperation> operation;
    };
#endif

    void dispatch_handler(std::shared_ptr<IoOperation> self) override {
        const Work work{std::move(*work_)};
        auto call = [this, alive = std::move(self), handler = std::move(*handler_)]() mutable { complete(handler); };
        destroy_handler();
        net::dispatch(work.get_executor(), std::move(call));
    }

    void complete(Handler& handler) {
#if CONSOOMER_ASIO_HAS_CANCELLATION
        if (auto slot = net::get_associated_cancellation_slot(handler); slot.is_connected()) {
            slot.clear();
        }
#endif
        std::exception_ptr failure = take_failure();
        if constexpr (std::is_void_v<Result>) {
            std::move(handler)(std::move(failure));
        } else if constexpr (std::is_same_v<Result, Envelope>) {
            std::move(handler)(std::move(failure), messages().empty() ? Envelope{} : std::move(messages().front()));
        } else {
            std::move(handler)(std::move(failure), std::exchange(messages(), {}));
        }
    }

    void destroy_handler() noexcept override {
        handler_.reset();
        work_.reset();
        release_executor();
    }

    std::optional<Work> work_;
    std::optional<Handler> handler_;
};

/// In an Asio that has one, that is `deferred`.
using DefaultToken = net::default_completion_token_t<net::any_io_executor>;

/// What an object needs to begin operations on an executor.
struct Launcher {
    using DefaultCompletionToken = DefaultToken;

    explicit Launcher(net::any_io_executor its_executor)
        : executor{std::move(its_executor)}, registry{RegistryService::of(executor)} {}

    /// `work` is the operation's `Begin`, or makes that from the executor of the handler.
    template <class Result, class Work>
    struct Initiation {
        using executor_type = net::any_io_executor;
        [[nodiscard]] executor_type get_executor() const noexcept { return executor; }

        template <class Handler>
        void operator()(Handler&& handler) const {
            if constexpr (std::is_same_v<Work, AsyncOperation::Begin>) {
                start(std::forward<Handler>(handler), work);
            } else if constexpr (std::is_convertible_v<net::associated_executor_t<std::decay_t<Handler>, executor_type>,
                                                       executor_type>) {
                const AsyncOperation::Begin begin = work(net::get_associated_executor(handler, executor));
                start(std::forward<Handler>(handler), begin);
            } else { // such as that of a future, which cannot run I/O
                start(std::forward<Handler>(handler), work(executor));
            }
        }

        template <class Handler>
        void start(Handler handler, const AsyncOperation::Begin& begin) const {
            const auto operation = std::make_shared<HandlerOperation<Result, Handler>>(executor, std::move(handler));
            operation->listen_for_cancellation();
            registry->begin(operation, begin);
        }

        net::any_io_executor executor;
        std::shared_ptr<OperationRegistry> registry;
        Work work;
    };

    template <class Result, class Work = AsyncOperation::Begin, class Token>
    auto launch(std::type_identity_t<Work> work, Token&& token) const {
        return net::async_initiate<Token, typename SignatureOf<Result>::Type>(
            Initiation<Result, Work>{executor, registry, std::move(work)}, token);
    }

    net::any_io_executor executor;
    std::shared_ptr<OperationRegistry> registry;
};

} // namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER
