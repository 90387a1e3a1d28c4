// The coroutines of `async_consume`. It has no include guard: see asio_operation.hpp.

namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER {

/// Runs everything within a `HandlerTask::Scope`. A coroutine changes threads, but keeps its executor.
class HandlerExecutor {
public:
    HandlerExecutor(net::any_io_executor inner, std::shared_ptr<HandlerTask> task) noexcept
        : inner_{std::move(inner)}, task_{std::move(task)} {}

    template <class Function>
    void execute(Function function) const {
        inner_.execute([task = task_, function = std::move(function)]() mutable {
            const HandlerTask::Scope scope{*task};
            function();
        });
    }

    [[nodiscard]] net::execution_context& query(net::execution::context_t property) const noexcept {
        return net::query(inner_, property);
    }
    [[nodiscard]] net::execution::blocking_t query(net::execution::blocking_t property) const noexcept {
        return net::query(inner_, property);
    }
    [[nodiscard]] net::execution::outstanding_work_t query(net::execution::outstanding_work_t property) const noexcept {
        return net::query(inner_, property);
    }

    [[nodiscard]] HandlerExecutor require(net::execution::blocking_t::never_t property) const {
        return {net::require(inner_, property), task_};
    }
    [[nodiscard]] HandlerExecutor require(net::execution::blocking_t::possibly_t property) const {
        return {net::prefer(inner_, property), task_};
    }
    [[nodiscard]] HandlerExecutor require(net::execution::outstanding_work_t::tracked_t property) const {
        return {net::prefer(inner_, property), task_};
    }
    [[nodiscard]] HandlerExecutor require(net::execution::outstanding_work_t::untracked_t property) const {
        return {net::prefer(inner_, property), task_};
    }

    bool operator==(const HandlerExecutor& other) const noexcept {
        return task_ == other.task_ && inner_ == other.inner_;
    }

private:
    net::any_io_executor inner_;
    std::shared_ptr<HandlerTask> task_;
};

/// A template only so that a program that never consumes does not compile it.
template <class Awaitable>
struct ConsumeWork {
    using Handler = std::function<Awaitable(const Envelope&)>;

    static Awaitable run(Launcher launcher, std::shared_ptr<HandlerTask> task, Handler handler) {
        const AsyncOperation::Begin next = [&task](AsyncOperation& operation) { return task->next(operation); };
        const AsyncOperation::Begin sends = [&task](AsyncOperation& operation) { return task->await_sends(operation); };
        const net::use_awaitable_t<typename Awaitable::executor_type> token;
        for (std::vector<Envelope> taken;;) {
            if (!task->take_ready(taken)) {
                taken = co_await launcher.launch<std::vector<Envelope>>(next, token);
            }
            if (taken.empty()) {
                co_return;
            }
            std::exception_ptr thrown;
            try {
                task->begin_handler(taken.front());
                co_await handler(taken.front());
            } catch (...) {
                thrown = std::current_exception();
            }
            if (!task->end_handler(thrown)) {
                co_await launcher.launch<void>(sends, token);
            }
            task->settle(taken.front(), thrown);
        }
    }

    AsyncOperation::Begin operator()(const net::any_io_executor& executor) const {
        return [work = *this, executor](AsyncOperation& operation) {
            return AsyncConsumer::begin(
                work.core, operation, work.options, [&](const std::shared_ptr<HandlerTask>& task) {
                    const typename Awaitable::executor_type own{HandlerExecutor{executor, task}};
                    net::co_spawn(own, run(work.launcher, task, work.handler),
                                  [task](const std::exception_ptr& failure) { task->end(failure); });
                });
        };
    }

    Launcher launcher;
    std::shared_ptr<AsyncCore> core;
    Handler handler;
    AsyncConsumeOptions options;
};

} // namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER
