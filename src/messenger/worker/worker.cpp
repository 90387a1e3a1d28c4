#include <consoomer/messenger/worker.hpp>

#include "worker_run.hpp"

#include <consoomer/detail/text.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

namespace {

/// Holds the worker's mutex for a change that its threads must not see happen.
std::unique_lock<std::mutex> lock_idle(WorkerState& worker, const char* action) {
    std::unique_lock lock{worker.mutex};
    if (worker.running || (worker.run && worker.run->threads_at_work() > 0)) {
        throw InvalidArgument{std::string{"cannot "} + action + " while the worker or one of its handlers is running"};
    }
    return lock;
}

template <class Function>
void add(WorkerState& worker, std::vector<Function>& list, Function function, const char* action) {
    if (!function) {
        throw InvalidArgument{std::string{"cannot "} + action + " that is empty"};
    }
    const auto lock = lock_idle(worker, action);
    list.push_back(std::move(function));
}

/// With the worker's mutex held.
void keep_figures(WorkerState& worker, WorkerRun& ended) noexcept {
    try {
        for (const MessageSource& source : ended.sources()) {
            Metrics last = source.metrics();
            last.health.blocked = false;
            last.breaker = CircuitState::closed;
            add_deliveries(worker.earlier_deliveries[source.policy().name], last);
        }
    } catch (const std::bad_alloc&) { // NOLINT(bugprone-empty-catch): it costs only these figures
    }
}

/// Gives back what the last `drain` left waiting, if anything.
void end_open_drain(WorkerState& worker) {
    std::unique_lock lock{worker.mutex};
    if (const std::shared_ptr<WorkerRun> open = std::exchange(worker.open_drain, nullptr)) {
        lock.unlock();
        open->end_drain();
        const std::lock_guard again{worker.mutex};
        keep_figures(worker, *open);
    }
}

void set_paused(WorkerState& worker, std::string_view transport, bool paused) {
    if (std::ranges::find(worker.options.transports, transport) == worker.options.transports.end()) {
        throw InvalidArgument{"this worker takes no messages from " +
                              in_quotes(worker.bus->transports().find(transport).name)};
    }
    const std::lock_guard lock{worker.mutex};
    if (paused) {
        worker.paused.emplace(transport);
    } else {
        worker.paused.erase(std::string{transport});
    }
    if (worker.running && worker.run) {
        worker.run->follow_pauses();
    }
}

/// Makes a run the worker's current one for as long as it lives: the one that a `drain` left open, or a new one.
class RunScope {
public:
    explicit RunScope(WorkerState& worker) : worker_{worker} {
        std::shared_ptr<WorkerRun> earlier; // it holds the user's objects, so it goes outside the lock
        {
            const auto lock = lock_idle(worker, "start a run");
            earlier.swap(worker.run);
            run_.swap(worker.open_drain);
            worker.running = true;
        }
        try {
            if (!run_) {
                run_ = std::make_shared<WorkerRun>(worker); // it may log
            }
        } catch (...) {
            const std::lock_guard lock{worker.mutex};
            worker.running = false;
            throw;
        }
        const std::lock_guard lock{worker.mutex};
        worker.run = run_;
        run_->follow_pauses();
        if (worker.stop_requested) {
            run_->begin_to_stop(messenger::StopReason::requested);
        }
    }
    RunScope(const RunScope&) = delete;
    RunScope& operator=(const RunScope&) = delete;

    ~RunScope() {
        const std::lock_guard lock{worker_.mutex};
        if (run_->stays_open()) {
            worker_.open_drain = run_;
        } else {
            keep_figures(worker_, *run_);
        }
        worker_.running = false;
        worker_.stop_requested = false;
        if (run_->threads_at_work() == 0) {
            worker_.run.reset();
        }
    }

    WorkerRun* operator->() const noexcept { return run_.get(); }

private:
    WorkerState& worker_;
    std::shared_ptr<WorkerRun> run_;
};

} // namespace

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

using namespace detail::messaging;

Worker::Worker(const Bus& bus, WorkerOptions options)
    : state_{std::make_unique<WorkerState>(bus.state_, std::move(options))} {}

Worker::Worker(Worker&& other) noexcept = default;
Worker& Worker::operator=(Worker&& other) noexcept = default;
Worker::~Worker() = default;

void Worker::add_handler(std::type_index type, Handler handler, const HandlerOptions& options,
                         const BatchOptions& batch) {
    HandlerPolicy policy = checked_policy(options, batch);
    end_open_drain(*state_);
    const auto lock = lock_idle(*state_, "add a handler");
    state_->bus->add_handler(state_.get(), type, std::move(handler));
    state_->handler_policies.insert_or_assign(state_->bus->declared(type).name, std::move(policy));
}

Worker& Worker::on_any(std::function<void(const Context&)> handler, const HandlerOptions& options) {
    HandlerPolicy policy = checked_policy(options, {.size = 1});
    end_open_drain(*state_);
    const auto lock = lock_idle(*state_, "add a handler");
    if (!handler || state_->catch_all) {
        throw InvalidArgument{"on_any can be called only once, and its handler must not be empty"};
    }
    state_->catch_all = std::make_shared<const Handler>(
        Handler{.call = [function = std::move(handler)](const void*, const Context& context) { function(context); }});
    state_->catch_all_policy = std::move(policy);
    return *this;
}

Worker& Worker::use(Middleware middleware) {
    add(*state_, state_->middleware, std::move(middleware), "add middleware");
    return *this;
}

Worker& Worker::on_handled(Callback callback) {
    add(*state_, state_->on_handled, std::move(callback), "add a callback");
    return *this;
}

Worker& Worker::on_retried(Callback callback) {
    add(*state_, state_->on_retried, std::move(callback), "add a callback");
    return *this;
}

Worker& Worker::on_failed(Callback callback) {
    add(*state_, state_->on_failed, std::move(callback), "add a callback");
    return *this;
}

RunResult Worker::run(const std::stop_token& stop) {
    end_open_drain(*state_);
    const RunScope scope{*state_};
    return scope->run(stop);
}

std::size_t Worker::drain() {
    for (const std::string& name : state_->options.transports) {
        if (state_->bus->transports().describe(name).kind != TransportKind::in_memory) {
            throw InvalidArgument{"drain() is for in-memory:// transports, which " + detail::in_quotes(name) +
                                  " is not; use run() with a limit"};
        }
    }
    const RunScope scope{*state_};
    return scope->drain();
}

void Worker::stop() {
    std::unique_lock lock{state_->mutex};
    state_->stop_requested = true;
    if (const std::shared_ptr<WorkerRun> run = state_->running ? state_->run : nullptr) {
        lock.unlock(); // handlers' stop callbacks run on this thread
        run->begin_to_stop(StopReason::requested);
    }
}

void Worker::pause(std::string_view transport) {
    set_paused(*state_, transport, true);
}

void Worker::resume(std::string_view transport) {
    set_paused(*state_, transport, false);
}

WorkerMetrics Worker::metrics() const {
    WorkerMetrics all = [this] {
        const std::lock_guard lock{state_->counters_mutex};
        return state_->counters;
    }();
    all.transports = state_->bus->transports().sender_metrics();
    const std::lock_guard lock{state_->mutex};
    for (const auto& [name, earlier] : state_->earlier_deliveries) {
        add_deliveries(all.transports[name], earlier);
    }
    all.health.connected = state_->running && state_->run;
    all.health.stuck_handlers = state_->run ? state_->run->stuck_handlers() : 0;
    all.health.longest_handler = state_->run ? state_->run->longest_handler() : Duration::zero();
    if (WorkerRun* const open = all.health.connected ? state_->run.get() : state_->open_drain.get()) {
        all.waiting = open->waiting();
        for (const MessageSource& source : open->sources()) {
            const Metrics part = source.metrics();
            Metrics& sum = all.transports[source.policy().name];
            add_deliveries(sum, part);
            sum.unacked += part.unacked;
            if (!source.has_suspects()) {
                sum.health.connected = part.health.connected;
                all.health.connected =
                    all.health.connected && (part.health.connected || state_->paused.contains(source.policy().name));
            }
        }
    }
    for (const auto& [name, transport] : all.transports) {
        add_health(all.health, transport.health);
    }
    return all;
}

Health Worker::health() const {
    return metrics().health;
}

} // namespace consoomer::messenger
