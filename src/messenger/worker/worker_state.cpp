#include "worker_state.hpp"

#include "messenger/backends/amqp_backend.hpp"
#include "messenger/config/validation.hpp"
#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/text.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

using messenger::TransportKind;

namespace {

/// Throws unless the transport has a queue that we can put messages in.
const Backend& queue_behind(TransportRegistry& transports, const std::string& name, const std::string& role) {
    try {
        const Backend* backend = transports.message_sender(name);
        require_signing_secret(transports.find(name));
        if (backend == nullptr || backend->queues().empty()) {
            throw InvalidArgument{in_quotes(name) + " has no queue to keep messages in"};
        }
        return *backend;
    } catch (const InvalidArgument& error) {
        throw InvalidArgument{role + " cannot be used: " + error.what()};
    }
}

/// A transport that we cannot open is no queue of ours.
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
            (strategy.retries() > 0 && (strategy.delay_after(0, 1.0 / 2).count() == 0 || declares_retry_queues))) {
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
    policy.format = &transports.format(name);
    policy.failure_format = &transports.format(info.failure_transport);
    // With no failure transport, only an AMQP work queue may have a dead-letter exchange to catch a reject.
    const auto& all = transports.config().transports;
    const bool keeps_failures =
        std::ranges::find(all, name, &messenger::TransportConfig::failure_transport) != all.end();
    if (info.failure_transport.empty() && (info.kind == TransportKind::sql || keeps_failures)) {
        policy.undecodable_transport = name;
    }
    if (!policy.undecodable_transport.empty()) {
        const std::string role = "the failure transport of " + in_quotes(name);
        const Backend& backend = queue_behind(transports, policy.undecodable_transport, role);
        policy.undecodable_queue = backend.queues().front() + std::string{undecodable_suffix};
    }
    for (std::string later = info.failure_transport; !later.empty(); later = transports.find(later).failure_transport) {
        if (share_a_usable_queue(transports, name, later)) {
            throw InvalidArgument{
                in_quotes(name) + " and its failure transport " + in_quotes(later) +
                " are the same queue, so a failed message would go round for ever; give each a queue of its own"};
        }
    }
    return policy;
}

QueueLayout layout_of(TransportRegistry& transports, const std::string& name) {
    QueueLayout layout{.queues = transports.sender(name)->queues().size()};
    if (const auto amqp = transports.describe(name).amqp) {
        const std::vector<QueueOptions> queues = queues_of(amqp->topology);
        layout.is_amqp = true;
        layout.can_drop_retries = delay_queue_type_of(*amqp) == QueueType::classic &&
                                  std::ranges::any_of(queues, [](const QueueOptions& queue) {
                                      return queue.arguments.text("x-overflow") == "reject-publish";
                                  });
        layout.partitioned = amqp->topology.partitions.has_value();
        layout.single_active_consumer = layout.partitioned || std::ranges::any_of(queues, has_single_active_consumer);
    }
    return layout;
}

messenger::WorkerOptions with_default_transports(messenger::WorkerOptions options,
                                                 const TransportRegistry& transports) {
    if (!options.transports.empty()) {
        return options;
    }
    const messenger::Config& config = transports.config();
    for (const messenger::TransportConfig& transport : config.transports) {
        const std::string& name = transport.name;
        const bool keeps_failures =
            name == config.failure_transport ||
            std::ranges::find(config.transports, name, &messenger::TransportConfig::failure_transport) !=
                config.transports.end();
        if (!keeps_failures && name != options.forward_unhandled_to &&
            transports.describe(name).kind != TransportKind::sync) {
            options.transports.push_back(name);
        }
    }
    std::ranges::stable_sort(options.transports, std::ranges::greater{},
                             [&transports](const std::string& name) { return transports.find(name).priority; });
    return options;
}

std::map<std::string, Throttle> throttles_of(const std::vector<std::string>& names,
                                             const TransportRegistry& transports) {
    std::map<std::string, std::shared_ptr<Throttle::Limiter>> limiters;
    for (const auto& [name, config] : transports.config().rate_limiters) {
        limiters.emplace(name, std::make_shared<Throttle::Limiter>(config));
    }
    std::map<std::string, Throttle> throttles;
    for (const std::string& name : names) {
        const messenger::TransportConfig& transport = transports.find(name);
        if (!transport.rate_limiter.empty()) {
            throttles.try_emplace(name, limiters.at(transport.rate_limiter), transport.cooldown_strategy);
        } else if (transport.cooldown_strategy.failure_threshold > 0) {
            throttles.try_emplace(name, std::make_shared<Throttle::Limiter>(messenger::RateLimiterConfig{}),
                                  transport.cooldown_strategy);
        }
    }
    return throttles;
}

void check(const messenger::WorkerOptions& options, TransportRegistry& transports) {
    constexpr std::size_t most_threads = 1024;
    const std::set<std::string> names{options.transports.begin(), options.transports.end()};
    if (names.empty() || names.size() != options.transports.size()) {
        throw InvalidArgument{"a worker's transports must name at least one transport, and none of them twice"};
    }
    if (options.threads == 0 || options.threads > most_threads) {
        throw InvalidArgument{"a worker's threads must be from 1 to 1024"};
    }
    if (options.spare_threads > most_threads) {
        throw InvalidArgument{"a worker's spare_threads must be at most 1024"};
    }
    if (std::min({options.time_limit, options.shutdown_timeout, options.retry_in_place_limit}) < Duration::zero()) {
        throw InvalidArgument{"a worker's time_limit, shutdown_timeout and retry_in_place_limit must not be negative"};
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

} // namespace

WorkerState::WorkerState(std::shared_ptr<BusState> its_bus, messenger::WorkerOptions its_options)
    : bus{std::move(its_bus)}, options{with_default_transports(std::move(its_options), bus->transports())} {
    check(options, bus->transports());
    for (const std::string& name : options.transports) {
        policies.push_back(policy_for(bus->transports(), name));
        add_queue_senders(sends_to_queues_of, bus->transports(), policies.back(), options);
        layouts.push_back(layout_of(bus->transports(), name));
    }
    throttles = throttles_of(options.transports, bus->transports());
    if (std::ranges::all_of(options.transports, [this](const std::string& name) {
            return bus->transports().describe(name).kind == TransportKind::in_memory;
        })) {
        clock = WorkerClock{bus->transports().memory()};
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
    open_drain.reset();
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
