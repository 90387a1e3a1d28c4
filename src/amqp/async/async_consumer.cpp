#include <consoomer/detail/async/async_consumer.hpp>

#include "amqp/transport_access.hpp"
#include "amqp/transport_state.hpp"
#include "common/trace_scope.hpp"
#include "handling.hpp"

namespace consoomer::detail {

namespace {

/// How long a consumer's tasks, all together, go from one message to the next before they return to the executor.
constexpr Clock::duration longest_turn = std::chrono::microseconds{250};

/// Whether a task that ends with this was only told to.
bool is_plain_stop(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const Cancelled&) {
        return true;
    } catch (const Closed&) {
        return true;
    } catch (...) {
        return false;
    }
}

/// Why the handler rejects its message, if it does by throwing this.
std::optional<Error> rejection_in(const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        return rejects_message(error) ? std::optional{Error{error.what()}} : std::nullopt;
    } catch (...) {
        return std::nullopt;
    }
}

} // namespace

AsyncConsumer::AsyncConsumer(std::shared_ptr<AsyncCore> core, Callback done, std::size_t tasks)
    : core_{std::move(core)}, state_{&core_->open_state()}, stops_before_{state_->receiver->buffer().progress().stops},
      stops_begun_before_{core_->stops_begun_}, done_{std::move(done)}, waits_(tasks), running_{tasks} {}

Canceller AsyncConsumer::begin(const std::shared_ptr<AsyncCore>& core, AsyncOperation& operation,
                               AsyncConsumeOptions options,
                               const std::function<void(const std::shared_ptr<HandlerTask>&)>& spawn) {
    if (options.concurrency == 0) {
        throw InvalidArgument{"async_consume needs a concurrency of at least 1"};
    }
    Receiver& receiver = *core->open_state().receiver;
    receiver.require_queues();
    std::size_t prefetch = 0;
    for (std::size_t queue = queues_of(core->transport().options().topology).size(); queue-- > 0;) {
        prefetch += receiver.buffer().prefetch(queue);
    }
    const std::size_t tasks = std::min(options.concurrency, prefetch);
    const auto consumer = std::make_shared<AsyncConsumer>(core, operation.callback(), tasks);
    receiver.enter_consume_loop();
    std::size_t spawned = 0;
    try {
        for (; spawned < tasks; ++spawned) {
            spawn(std::make_shared<HandlerTask>(consumer, spawned));
        }
    } catch (...) {
        consumer->end_tasks(tasks - spawned, std::current_exception());
    }
    return [alive = std::weak_ptr{consumer}] {
        if (const auto self = alive.lock()) {
            self->stop();
        }
    };
}

void AsyncConsumer::watch(std::size_t task, AsyncOperation& operation) {
    std::unique_lock lock{mutex_};
    waits_[task] = operation.weak_from_this();
    if (stopping_) {
        lock.unlock();
        operation.cancel();
    }
}

bool AsyncConsumer::is_stopping() const noexcept {
    return stopping_ || core_->stops_begun_ != stops_begun_before_;
}

void AsyncConsumer::stop() {
    std::unique_lock lock{mutex_};
    if (stopping_.exchange(true)) {
        return;
    }
    const auto waits = waits_;
    lock.unlock();
    for (const auto& wait : waits) {
        if (const auto operation = wait.lock()) {
            operation->cancel();
        }
    }
}

void AsyncConsumer::end_tasks(std::size_t count, const std::exception_ptr& failure) {
    stop();
    std::unique_lock lock{mutex_};
    if (failure && !failure_ && !is_plain_stop(failure)) {
        failure_ = failure;
    }
    running_ -= count;
    if (running_ > 0) {
        return;
    }
    const Callback finish = [done = std::exchange(done_, {}),
                             outcome = std::exchange(failure_, {})](const std::exception_ptr&) { done(outcome); };
    lock.unlock();
    const Duration rpc_timeout = state_->core->options().connection.rpc_timeout;
    try {
        state_->receiver->begin_stop(
            true, rpc_timeout > Duration::zero() ? std::min(rpc_timeout, parting_grace) : parting_grace, finish);
    } catch (const std::exception&) { // closed already, as a rule
        finish(nullptr);
    }
}

HandlerTask::Scope::Scope(HandlerTask& task)
    : task_{&task}, outer_{std::exchange(innermost(), this)}, outer_trace_{handled_trace} {
    const std::lock_guard lock{task.mutex_};
    enter(task.handling_);
}

HandlerTask::Scope::~Scope() {
    innermost() = outer_;
    handled_trace = outer_trace_;
}

HandlerTask::Scope*& HandlerTask::Scope::innermost() noexcept {
    thread_local Scope* scope = nullptr;
    return scope;
}

void HandlerTask::Scope::enter(std::shared_ptr<Handling> handling) noexcept {
    handling_ = std::move(handling);
    handled_trace = handling_ ? handling_->trace() : nullptr;
}

Handling* HandlerTask::Scope::current_handling() noexcept {
    return innermost() != nullptr ? innermost()->handling_.get() : nullptr;
}

struct HandlerTask::Stopwatch : HealthTracker::HandlerStopwatch {
    using HandlerStopwatch::HandlerStopwatch;
};

HandlerTask::HandlerTask(std::shared_ptr<AsyncConsumer> consumer, std::size_t number)
    : consumer_{std::move(consumer)}, number_{number},
      stopwatch_{std::make_unique<Stopwatch>(consumer_->state_->core->health())} {}

HandlerTask::~HandlerTask() {
    if (span_) { // the handler was destroyed with its execution context
        span_->end(ErrorValue::cancelled().exception());
    }
}

void HandlerTask::set_handling(const std::shared_ptr<Handling>& handling) {
    if (Scope* scope = Scope::innermost(); scope != nullptr && scope->task_ == this) {
        scope->enter(handling);
    }
    const std::lock_guard lock{mutex_};
    handling_ = handling;
}

bool HandlerTask::take_ready(std::vector<Envelope>& taken) {
    taken.clear();
    if (!turn_started_ || consumer_->is_stopping() ||
        Clock::now() - *turn_started_ > longest_turn / std::ssize(consumer_->waits_)) {
        return false;
    }
    consumer_->state_->core->require_own_process();
    DeliveryBuffer::TakeCall call{.stops_before = consumer_->stops_before_};
    return consumer_->state_->receiver->take_if_ready(taken, 1, call);
}

Canceller HandlerTask::next(AsyncOperation& operation) {
    turn_started_.reset();
    const std::shared_ptr<Receiver>& receiver = consumer_->state_->receiver;
    consumer_->state_->core->require_own_process();
    operation.takes_from(receiver);
    if (consumer_->is_stopping()) {
        ErrorValue::cancelled().raise();
    }
    consumer_->watch(number_, operation);
    GetRequest wanted{.call = {.stops_before = consumer_->stops_before_, .timeout = Duration::max()},
                      .outlives_outages = true,
                      .batch = &operation.messages()};
    return receiver->begin_get(wanted, operation.callback());
}

void HandlerTask::begin_handler(const Envelope& envelope) {
    started_ = Clock::now();
    turn_started_ = turn_started_.value_or(started_);
    stopwatch_->start(started_);
    std::optional<TraceContext> trace = trace_context_of(envelope.headers());
    span_ = start_span(consumer_->state_->core->options().tracer, SpanKind::handle,
                       envelope.stamp<ReceivedStamp>()->queue, envelope, trace);
    set_handling(std::make_shared<Handling>(*consumer_->core_, std::move(trace)));
}

bool HandlerTask::end_handler(const std::exception_ptr& thrown) {
    stopwatch_->stop();
    consumer_->state_->receiver->buffer().record_handler_time(Clock::now() - started_);
    if (const auto span = std::exchange(span_, nullptr)) {
        span->end(thrown);
    }
    return !handling_ || handling_->end_handler() || (thrown && !rejection_in(thrown));
}

Canceller HandlerTask::await_sends(AsyncOperation& operation) {
    const std::weak_ptr<Handling> handling = handling_;
    const std::shared_ptr<TransportCore> core = consumer_->state_->core;
    consumer_->watch(number_, operation);
    handling_->when_sends_end(operation.callback());
    return [core, handling] {
        const auto give_up = [handling](const std::exception_ptr&) {
            if (const auto open = handling.lock()) {
                open->stop_waiting();
            }
        };
        try {
            core->calls().begin_pause(parting_grace, give_up);
        } catch (const Closed&) { // then the message cannot be settled any more
            give_up(nullptr);
        }
    };
}

void HandlerTask::settle(const Envelope& envelope, const std::exception_ptr& thrown) {
    const std::optional<Error> rejection = thrown ? rejection_in(thrown) : std::nullopt;
    const bool failed = thrown && !rejection;
    const std::string objection = failed ? what_of(thrown) : handling_ ? handling_->objection() : "";
    set_handling(nullptr);
    Receiver& receiver = *consumer_->state_->receiver;
    if (failed || !objection.empty()) {
        receiver.hold(own_delivery_of(envelope), "was not handled (" + objection + ")", true);
    } else if (rejection) {
        receiver.reject_because(envelope, *rejection);
    } else {
        receiver.settle(envelope, Verdict::ack);
    }
}

void HandlerTask::end(const std::exception_ptr& failure) {
    // The handler may have left its executor, and so this task, in objects that live on.
    stopwatch_.reset();
    std::exchange(consumer_, nullptr)->end_tasks(1, failure);
}

} // namespace consoomer::detail
