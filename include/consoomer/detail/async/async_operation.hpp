#pragma once

#include <consoomer/callback.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

namespace consoomer::detail {

class OperationRegistry;
class Receiver;

/// One asynchronous operation, without what depends on Asio. The core ends it on any thread, while its handler is
/// moved, called and destroyed only on the program's own.
class CONSOOMER_API AsyncOperation : public std::enable_shared_from_this<AsyncOperation> {
public:
    /// Starts the work, which ends with `callback()`. If it throws, the operation ends with that instead.
    using Begin = std::function<Canceller(AsyncOperation&)>;

    explicit AsyncOperation(bool detached) noexcept : detached_{detached} {}
    AsyncOperation(const AsyncOperation&) = delete;
    AsyncOperation& operator=(const AsyncOperation&) = delete;
    virtual ~AsyncOperation();

    // For the core.
    [[nodiscard]] Callback callback();
    /// Whether its handler ignores the outcome.
    [[nodiscard]] bool is_detached() const noexcept { return detached_; }
    /// The result of a get or a request.
    [[nodiscard]] std::vector<Envelope>& messages() noexcept { return messages_; }
    /// Makes it a get: messages that do not reach the handler go back there.
    void takes_from(std::shared_ptr<Receiver> source) noexcept { source_ = std::move(source); }

    /// From any thread. With `only_if_harmless`, it is ignored unless it leaves everything as it was.
    void cancel(bool only_if_harmless = false);

protected:
    /// On the I/O executor. False if the handler has been destroyed.
    [[nodiscard]] bool retire();
    /// On the handler's executor, just before the handler is called, so that a cancellation counts up to that moment.
    [[nodiscard]] std::exception_ptr take_failure();

private:
    friend class OperationRegistry;

    /// Has the I/O executor call `retire`, and then the handler.
    virtual void post() = 0;
    /// With all else that refers to the execution context.
    virtual void destroy_handler() noexcept = 0;

    void finish(std::exception_ptr failure);
    void set_canceller(Canceller canceller);
    void abandon() noexcept;

    bool detached_;
    std::shared_ptr<OperationRegistry> registry_;
    std::list<std::shared_ptr<AsyncOperation>>::iterator place_;
    std::shared_ptr<Receiver> source_;
    std::vector<Envelope> messages_;
    std::atomic<bool> cancelled_{false};

    std::mutex mutex_;
    Canceller canceller_;
    std::exception_ptr failure_;
    bool finished_ = false;
    bool abandoned_ = false;
};

/// The open operations and the closing transports of one execution context. Thread-safe.
class CONSOOMER_API OperationRegistry : public std::enable_shared_from_this<OperationRegistry> {
public:
    void begin(const std::shared_ptr<AsyncOperation>& operation, const AsyncOperation::Begin& work);

    /// `start` begins a close on another thread, which `stop` cuts short, and has its argument called at the end. Only
    /// the context's destructor waits for that; or this call does, if the context has gone.
    void close_in_background(const std::stop_source& stop, const std::function<void(std::function<void()>)>& start);

    /// For the context's destructor: destroys the handlers, and gives each close two seconds.
    void shut_down() noexcept;

private:
    friend class AsyncOperation;
    enum class Stage { running, shutting_down, gone };

    void await_closes(std::unique_lock<std::mutex>& lock);

    std::mutex mutex_;
    Stage stage_ = Stage::running;
    std::list<std::shared_ptr<AsyncOperation>> operations_;
    std::list<std::stop_source> closes_;
    std::condition_variable close_ended_;
};

} // namespace consoomer::detail
