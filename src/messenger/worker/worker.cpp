#include <consoomer/messenger/worker.hpp>

#include "worker_run.hpp"

#include <consoomer/detail/text.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

namespace {

void add_health(Health& sum, const Health& part) {
    if (part.blocked) {
        sum.blocked = true;
        sum.blocked_reason = part.blocked_reason;
    }
    sum.last_activity = std::max(sum.last_activity, part.last_activity);
}

/// Adds a consuming backend's figures to its transport's.
void add_deliveries(Metrics& sum, const Metrics& part) {
    for (const auto counter : {&Metrics::received, &Metrics::acked, &Metrics::rejected, &Metrics::requeued,
                               &Metrics::poisoned, &Metrics::retries, &Metrics::reconnects}) {
        sum.*counter += part.*counter;
    }
    sum.breaker = sum.breaker == CircuitState::closed ? part.breaker : sum.breaker;
    add_health(sum.health, part.health);
}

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

/// Makes a run the worker's current one for as long as it lives.
class RunScope {
public:
    explicit RunScope(WorkerState& worker) : worker_{worker} {
        std::shared_ptr<WorkerRun> earlier; // it holds the user's objects, so it goes outside the lock
        {
            const auto lock = lock_idle(worker, "start a run");
            earlier.swap(worker.run);
            worker.running = true;
        }
        try {
            run_ = std::make_shared<WorkerRun>(worker); // it may log
        } catch (...) {
            const std::lock_guard lock{worker.mutex};
            worker.running = false;
            throw;
        }
        const std::lock_guard lock{worker.mutex};
        worker.run = run_;
        if (worker.stop_requested) {
            run_->begin_to_stop(messenger::StopReason::requested);
        }
    }
    RunScope(const RunScope&) = delete;
    RunScope& operator=(const RunScope&) = delete;

    ~RunScope() {
        const std::lock_guard lock{worker_.mutex};
        try {
            for (const MessageSource& source : run_->sources()) {
                Metrics last = source.metrics();
                last.health.blocked = false;
                last.breaker = CircuitState::closed;
                add_deliveries(worker_.earlier_deliveries[source.policy().name], last);
            }
        } catch (const std::bad_alloc&) { // NOLINT(bugprone-empty-catch): it costs only these figures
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

void Worker::add_handler(std::type_index type, Handler handler) {
    const auto lock = lock_idle(*state_, "add a handler");
    state_->bus->add_handler(state_.get(), type, std::move(handler));
}

Worker& Worker::on_any(std::function<void(const Context&)> handler) {
    const auto lock = lock_idle(*state_, "add a handler");
    if (!handler || state_->catch_all) {
        throw InvalidArgument{"on_any takes one handler, which is not empty"};
    }
    state_->catch_all = std::make_shared<const Handler>(
        Handler{.call = [function = std::move(handler)](const void*, const Context& context) { function(context); }});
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
    if (all.health.connected) {
        for (const MessageSource& source : state_->run->sources()) {
            const Metrics part = source.metrics();
            Metrics& sum = all.transports[source.policy().name];
            add_deliveries(sum, part);
            sum.unacked += part.unacked;
            if (!source.has_suspects()) {
                sum.health.connected = part.health.connected;
                all.health.connected = all.health.connected && part.health.connected;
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
