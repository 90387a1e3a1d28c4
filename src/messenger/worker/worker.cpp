#include <consoomer/messenger/worker.hpp>

#include "messenger/backends/amqp_backend.hpp"
#include "worker_run.hpp"
#include "worker_state.hpp"

#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <set>

namespace consoomer::detail::messaging {

using messenger::TransportKind;

namespace {

/// Throws unless the transport has a queue that Symfony would read our messages from.
const Backend& queue_behind(TransportRegistry& transports, const std::string& name, const std::string& role) {
    try {
        const Backend* backend = transports.message_sender(name);
        if (backend == nullptr || backend->queues().empty()) {
            throw InvalidArgument{in_quotes(name) + " has no queue to keep messages in"};
        }
        return *backend;
    } catch (const InvalidArgument& error) {
        throw InvalidArgument{role + " cannot be used: " + error.what()};
    }
}

/// A transport that only PHP can use is no queue of ours.
bool share_a_usable_queue(TransportRegistry& transports, const std::string& one, const std::string& other) {
    try {
        return transports.share_a_queue(one, other);
    } catch (const InvalidArgument&) {
        return false;
    }
}

/// The AMQP transports on which the policy's ordinary steps go through the default exchange. A delayed retry does so
/// only in that its queue is declared with it as the dead-letter exchange.
void add_queue_senders(std::set<std::string>& names, const TransportRegistry& transports, const FailurePolicy& policy,
                       const messenger::WorkerOptions& options) {
    if (const auto amqp = transports.describe(policy.name).amqp) {
        const messenger::RetryStrategy& strategy = policy.retry_strategy;
        const bool declares_retry_queues = amqp->topology.auto_setup && amqp->delay.strategy != DelayStrategy::ladder;
        if (options.crash_limit > 0 ||
            (strategy.max_retries > 0 && (strategy.delay.count() == 0 || declares_retry_queues))) {
            names.insert(policy.name);
        }
    }
    for (const std::string& name : {policy.undecodable_transport, options.forward_unhandled_to}) {
        if (!name.empty() && transports.describe(name).amqp) {
            names.insert(name);
        }
    }
}

FailurePolicy policy_for(TransportRegistry& transports, const std::string& name) {
    transports.require_workable(name);
    const messenger::TransportInfo info = transports.describe(name);
    FailurePolicy policy{name, info.retry_strategy, info.failure_transport, info.failure_transport};
    // With no failure transport, only an AMQP work queue may have a dead-letter exchange to catch a reject.
    const auto& all = transports.config().transports;
    const bool keeps_failures =
        std::ranges::find(all, name, &messenger::TransportConfig::failure_transport) != all.end();
    if (info.failure_transport.empty() && (info.kind == TransportKind::sql || keeps_failures)) {
        policy.undecodable_transport = name;
    }
    if (!policy.undecodable_transport.empty()) {
        const Backend& backend =
            queue_behind(transports, policy.undecodable_transport, "the failure transport of " + in_quotes(name));
        policy.undecodable_queue = backend.queues().front() + std::string{undecodable_suffix};
    }
    for (std::string later = info.failure_transport; !later.empty(); later = transports.find(later).failure_transport) {
        if (share_a_usable_queue(transports, name, later)) {
            throw InvalidArgument{
                in_quotes(name) + " and its failure transport " + in_quotes(later) +
                " are the same queue, so a failed message would go round for ever; give each its own"};
        }
    }
    return policy;
}

void check(const messenger::WorkerOptions& options, TransportRegistry& transports) {
    constexpr std::size_t most_threads = 1024;
    const std::set<std::string> names{options.transports.begin(), options.transports.end()};
    if (names.empty() || names.size() != options.transports.size()) {
        throw InvalidArgument{"a worker's transports must name at least one transport, and each once"};
    }
    if (options.threads == 0 || options.threads > most_threads) {
        throw InvalidArgument{"a worker's threads must be from 1 to 1024"};
    }
    if (options.time_limit < Duration::zero() || options.shutdown_timeout < Duration::zero()) {
        throw InvalidArgument{"a worker's time_limit and shutdown_timeout must not be negative"};
    }
    if (const std::string& other = options.forward_unhandled_to; !other.empty()) {
        queue_behind(transports, other, "forward_unhandled_to");
        for (const std::string& name : names) {
            if (transports.share_a_queue(name, other) && transports.describe(other).kind != TransportKind::sql) {
                throw InvalidArgument{"forward_unhandled_to names " + in_quotes(other) +
                                      ", whose queue this worker takes messages from as " + in_quotes(name) +
                                      ", so they would go round for ever"};
            }
        }
    }
}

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

WorkerState::WorkerState(std::shared_ptr<BusState> its_bus, messenger::WorkerOptions its_options)
    : bus{std::move(its_bus)}, options{std::move(its_options)} {
    check(options, bus->transports());
    for (const std::string& name : options.transports) {
        policies.push_back(policy_for(bus->transports(), name));
        add_queue_senders(sends_to_queues_of, bus->transports(), policies.back(), options);
    }
}

WorkerState::~WorkerState() {
    // A handler that outlasted its run may still ask for metrics, so the wait is outside the lock.
    std::shared_ptr<WorkerRun> last;
    {
        const std::lock_guard lock{mutex};
        last.swap(run);
    }
    last.reset();
    bus->remove_handlers(this);
}

void WorkerState::announce(const std::vector<messenger::Worker::Callback>& callbacks,
                           const messenger::Outcome& outcome) const {
    for (const auto& callback : callbacks) {
        try {
            callback(outcome);
        } catch (...) {
            bus->log().error("a worker's callback threw: " +
                             classify_failure(std::current_exception()).details.message);
        }
    }
}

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
    return RunScope {
        *state_
    } -> run(stop);
}

std::size_t Worker::drain() {
    for (const std::string& name : state_->options.transports) {
        if (state_->bus->transports().describe(name).kind != TransportKind::in_memory) {
            throw InvalidArgument{"drain() is for in-memory:// transports, which " + detail::in_quotes(name) +
                                  " is not; use run() with a limit"};
        }
    }
    return RunScope {
        *state_
    } -> drain();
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
