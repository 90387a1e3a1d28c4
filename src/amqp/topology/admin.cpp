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

/// Makes the declarations once, or as often as the `retry` options say. Connecting and each step have their own
/// deadlines.
class DeclareCall final : public PendingCall {
public:
    DeclareCall(TransportCore& core, Declarations steps, Callback done)
        : PendingCall{core.loop(), std::move(done)}, core_{&core}, steps_{std::move(steps)} {}

    void begin() override {
        ticket_ = core_->retries().admit();
        if (!ticket_) {
            abort(ErrorValue::circuit_open());
            return;
        }
        declarer_.emplace(*core_, direction_for(core_->options().topology), steps_,
                          [this](Declared result) { end_attempt(std::move(result)); });
    }

    void abort(const ErrorValue& reason) override {
        declarer_.reset();
        if (const auto ticket = std::exchange(ticket_, std::nullopt)) {
            core_->retries().record(*ticket, CircuitBreaker::Outcome::ignored);
        }
        end(reason.exception());
    }

    void on_loop_failed(const ErrorValue& failure) override { end_attempt({.failure = failure}); }

    /// Once it has succeeded.
    [[nodiscard]] const Counts& counts() const noexcept { return counts_; }

private:
    void end_attempt(Declared result) {
        declarer_.reset();
        if (const auto ticket = std::exchange(ticket_, std::nullopt)) {
            core_->retries().record(*ticket, result.failure);
        }
        if (!result.failure) {
            counts_ = std::move(result.counts);
            end(nullptr);
        } else if (const auto next = core_->retries().after_failure(*result.failure, ++failures_); next.failure) {
            abort(*next.failure);
        } else {
            timer().set(deadline_after(next.pause), [this] { begin(); });
        }
    }

    TransportCore* core_;
    Declarations steps_;
    std::optional<CircuitBreaker::Ticket> ticket_;
    std::optional<Declarer> declarer_;
    std::size_t failures_ = 0;
    Counts counts_;
};

Counts perform(TransportCore& core, const Declarations& steps, const std::stop_token& stop) {
    EventLoop::require_right_to_wait();
    const Waiter ended{core.loop()};
    const auto failure = std::make_shared<std::exception_ptr>();
    const auto call =
        std::make_shared<DeclareCall>(core, steps, [failure, wake = ended.completion()](std::exception_ptr outcome) {
            std::swap(*failure, outcome);
            wake();
        });
    const Canceller cancel = core.calls().begin(call);
    if (!ended.wait(never, stop)) {
        cancel();
        core.retries().raise_interrupted();
    }
    if (*failure) {
        std::rethrow_exception(std::exchange(*failure, nullptr));
    }
    return call->counts();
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

Canceller begin_connect(TransportCore& core, Callback done) {
    return core.calls().begin(std::make_shared<DeclareCall>(core, Declarations{}, std::move(done)));
}

Canceller begin_setup(TransportCore& core, Callback done) {
    return core.calls().begin(std::make_shared<DeclareCall>(core, setup_plan(core.options()), std::move(done)));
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

QueueStats declare(TransportCore& core, const Declarations& steps, const std::stop_token& stop) {
    const Counts counts = perform(core, steps, stop);
    return counts.empty() ? QueueStats{}
                          : QueueStats{steps.back().name, counts.back().messages, counts.back().consumers};
}

} // namespace consoomer::detail::admin
