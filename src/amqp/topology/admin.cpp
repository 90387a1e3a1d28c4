#include "admin.hpp"

#include "amqp/io/completion.hpp"
#include "declarer.hpp"

#include <consoomer/detail/topology/delay_preparation.hpp>

namespace consoomer::detail::admin {

namespace {

using Counts = std::vector<Declared::Counts>;

/// The consuming connection is never blocked, and must be the one that owns exclusive queues. A pure producer has no
/// other use for it.
Direction direction_for(const TopologyOptions& topology) {
    return topology.queue.empty() && topology.queues.empty() ? Direction::publishing : Direction::consuming;
}

Counts attempt(TransportCore& core, const Declarations& steps, const std::stop_token& stop) {
    core.loop().start();
    const auto ticket = core.retries().admit();
    if (!ticket) {
        ErrorValue::circuit_open().raise();
    }
    struct Attempt final : LoopFailureListener {
        explicit Attempt(EventLoop& loop) : finished{loop} {}

        Waiter finished;
        std::optional<Declared> result;

        void end(Declared declared) {
            result = std::move(declared);
            finished.completer()();
        }
        void on_loop_failed(const ErrorValue& failure) override { end({.failure = failure}); }
    } pending{core.loop()};
    std::optional<Declared>& result = pending.result;
    std::optional<Declarer> declarer;
    bool listening = false;
    core.loop().run([&] {
        core.loop().add_listener(pending);
        listening = true;
        if (!core.closing().stop_requested()) {
            declarer.emplace(core, direction_for(core.options().topology), steps,
                             [&](Declared declared) { pending.end(std::move(declared)); });
        }
    });
    // Connecting and each step have their own deadlines.
    pending.finished.wait(listening ? never : Clock::now(), EitherStop{stop, core.closing()}.token());
    core.loop().run([&] {
        core.loop().remove_listener(pending);
        declarer.reset();
    });
    if (!result) {
        core.retries().record(*ticket, CircuitBreaker::Outcome::ignored);
        core.retries().raise_interrupted();
    }
    core.retries().record(*ticket, result->failure);
    if (result->failure) {
        result->failure->raise();
    }
    return std::move(result->counts);
}

Counts perform(TransportCore& core, const Declarations& steps, const std::stop_token& stop) {
    Counts counts;
    core.retries().run([&] { counts = attempt(core, steps, stop); }, stop);
    return counts;
}

std::vector<QueueOptions> required_queues(const TransportCore& core, const std::string& activity) {
    std::vector<QueueOptions> queues = queues_of(core.options().topology);
    if (queues.empty()) {
        throw InvalidArgument{activity + " needs a queue; set the option queue or queues"};
    }
    return queues;
}

void prepare(TransportCore& core, DelayPreparation preparation, const std::stop_token& stop) {
    while (!preparation.steps().empty()) {
        try {
            perform(core, preparation.steps(), stop);
            preparation.finish(Clock::now());
            return;
        } catch (const BrokerError& refusal) {
            if (!preparation.adapt(refusal.reply_code(), refusal.what(), Clock::now())) {
                throw;
            }
        }
    }
}

/// Declaring what exists changes nothing, and is the only way to compare it.
TopologyFinding compare(TransportCore& core, const Declaration& wanted, const std::stop_token& stop) {
    using enum TopologyFinding::Kind;
    TopologyFinding finding{.kind = wanted.kind == Declaration::Kind::queue ? queue : exchange, .name = wanted.name};
    Declaration lookup = wanted;
    lookup.passive = true;
    try {
        perform(core, {lookup, wanted}, stop);
    } catch (const BrokerError& refusal) {
        if (refusal.retryable() || refusal.reply_code() < 403 || refusal.reply_code() > 406) {
            throw;
        }
        if (refusal.reply_code() == 403) {
            finding.checked = false;
            finding.detail = refusal.what();
        } else if (refusal.reply_code() != 405 || !wanted.exclusive) { // another's exclusive queue cannot be compared
            finding.state =
                refusal.reply_code() == 404 ? TopologyFinding::State::missing : TopologyFinding::State::differs;
            finding.detail = refusal.what();
        }
    }
    return finding;
}

} // namespace

void connect(TransportCore& core, const std::stop_token& stop) {
    perform(core, {}, stop);
}

void setup(TransportCore& core, const std::stop_token& stop) {
    perform(core, setup_plan(core.options()), stop);
}

void setup_delays(TransportCore& core, const std::vector<DelayRoute>& routes, const std::stop_token& stop) {
    const DelayPlan plan{core.options()};
    DelayCache cache{plan, core.options().delay.max_tracked_queues};
    for (const DelayRoute& route : routes) {
        prepare(core, {plan, cache, route, DelayPreparation::WithoutRights::fail, Clock::now()}, stop);
    }
}

std::vector<TopologyFinding> check_topology(TransportCore& core, const std::stop_token& stop) {
    std::vector<TopologyFinding> findings;
    for (const Declaration& step : full_plan(core.options().topology)) {
        if (step.kind == Declaration::Kind::exchange || step.kind == Declaration::Kind::queue) {
            findings.push_back(compare(core, step, stop));
        }
    }
    return findings;
}

std::vector<QueueStats> queue_stats(TransportCore& core, const std::stop_token& stop) {
    Declarations steps;
    for (const QueueOptions& queue : required_queues(core, "counting")) {
        steps.push_back(queue_lookup(queue.name));
    }
    std::vector<QueueStats> stats;
    for (const auto& [messages, consumers] : perform(core, steps, stop)) {
        stats.push_back({steps[stats.size()].name, messages, consumers});
    }
    return stats;
}

std::size_t purge(TransportCore& core, const std::stop_token& stop) {
    Declarations steps;
    for (const QueueOptions& queue : required_queues(core, "purging")) {
        if (is_stream(queue)) { // the broker would close the connection
            throw InvalidArgument{"queue " + in_quotes(queue.name) +
                                  " is a stream, which cannot be purged; give it an x-max-age"};
        }
        steps.push_back({.kind = Declaration::Kind::purge, .name = queue.name});
    }
    std::size_t purged = 0;
    for (const Declared::Counts& counts : perform(core, steps, stop)) {
        purged += counts.messages;
    }
    return purged;
}

} // namespace consoomer::detail::admin
