#include <consoomer/transport.hpp>

#include "amqp/topology/admin.hpp"
#include "common/scope_exit.hpp"
#include "transport_state.hpp"

#include "common/trace_scope.hpp"
#include "transport_access.hpp"
#include <consoomer/dsn.hpp>

namespace consoomer {

namespace {

std::shared_ptr<detail::TransportState> make_state(Options options) {
    validate(options);
    return std::make_shared<detail::TransportState>(std::move(options));
}

void close_state(detail::TransportState& state, const std::stop_token& stop) {
    detail::TransportCore& core = *state.core;
    if (!core.begin_closing()) {
        if (state.closed.wait(Clock::now(), {})) {
            return;
        }
        if (!state.closed.wait(detail::never, stop)) { // the first call has the deadline
            detail::ErrorValue::cancelled().raise();
        }
    } else {
        const Clock::time_point deadline = detail::deadline_or_never(core.options().connection.rpc_timeout);
        {
            // Announced before the callbacks are awaited, since one of them may be the second caller.
            const detail::ScopeExit announce{state.closed.completion()};
            const auto acks_arrived = state.receiver->close();
            state.failure_at_close = state.sender->close(deadline, stop);
            acks_arrived.wait(deadline, stop);
            core.disconnect(deadline, stop);
        }
        core.events().close(deadline, stop);
    }
    if (state.failure_at_close) {
        state.failure_at_close->raise();
    }
}

void dispose(std::shared_ptr<detail::TransportState> state) noexcept {
    if (!state) {
        return;
    }
    if (state->core->is_in_forked_child()) {
        // Kept for ever, where a leak checker still finds it: there is no thread to join here.
        // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): a destructor has nobody to tell
        static auto* const left_by_the_parent = new std::vector<std::shared_ptr<detail::TransportState>>;
        left_by_the_parent->push_back(std::move(state));
        return;
    }
    try {
        close_state(*state, {});
    } catch (const std::exception&) {
        state->core->log().current_exception("while the transport was being destroyed");
    }
    state->core->log().close();
}

template <class Send>
decltype(auto) traced(const Options& options, Envelope envelope, Send send) {
    return detail::traced_send(options.tracer, options.topology.exchange, std::move(envelope), send);
}

} // namespace

Transport::Transport(std::string_view dsn) : Transport{parse_dsn(dsn)} {}

Transport::Transport(Options options) : state_{make_state(std::move(options))} {}

Transport::Transport(Transport&& other) noexcept = default;

Transport& Transport::operator=(Transport&& other) noexcept {
    if (this != &other) {
        dispose(state_);
        state_ = std::move(other.state_);
    }
    return *this;
}

Transport::~Transport() {
    dispose(state_); // a copy, since event callbacks may call the transport meanwhile
}

detail::TransportState& Transport::state() const {
    if (!state_) {
        throw InvalidArgument{"this transport has been moved from; use the one that it was moved to"};
    }
    state_->core->require_own_process();
    return *state_;
}

void Transport::send(Envelope envelope, const std::stop_token& stop) {
    traced(options(), std::move(envelope), [&](Envelope ready) { state_->sender->send(std::move(ready), stop); });
}

Confirmation Transport::send_async(Envelope envelope, const std::stop_token& stop) {
    return traced(options(), std::move(envelope),
                  [&](Envelope ready) { return state_->sender->send_async(std::move(ready), stop); });
}

void Transport::flush(const std::stop_token& stop) {
    state().sender->flush(false, stop);
}

void Transport::flush_all(const std::stop_token& stop) {
    state().sender->flush(true, stop);
}

std::vector<Envelope> Transport::get(Duration timeout, const std::stop_token& stop) {
    std::vector<Envelope> batch;
    detail::DeliveryBuffer::TakeCall call{.timeout = timeout};
    state().receiver->take(batch, options().consume.batch_size, call, false, stop);
    return batch;
}

std::vector<Envelope> Transport::get(const std::stop_token& stop) {
    return get(options().connection.read_timeout, stop);
}

bool Transport::ack(const Envelope& envelope) {
    return state().receiver->settle(envelope, detail::Verdict::ack);
}

bool Transport::reject(const Envelope& envelope) {
    return state().receiver->settle(envelope, detail::Verdict::reject);
}

bool Transport::requeue(const Envelope& envelope) {
    return state().receiver->settle(envelope, detail::Verdict::requeue);
}

bool Transport::reject_because(const Envelope& envelope, const Error& reason) {
    return state().receiver->reject_because(envelope, reason);
}

void Transport::consume_with(const std::function<void(const Envelope&)>& handler, const std::stop_token& stop) {
    const auto kept_alive = state_; // a handler may move the transport
    const detail::TransportState& parts = state();
    detail::run_consume_loop(*parts.core, *parts.receiver, parts.sender->sends(), handler, stop);
}

void Transport::stop_consuming(const std::stop_token& stop) {
    const auto deadline = detail::deadline_or_never(options().connection.rpc_timeout);
    state().receiver->stop_consuming().wait(deadline, stop);
}

Envelope Transport::request(Envelope envelope, Duration timeout, const std::stop_token& stop) {
    return traced(options(), std::move(envelope),
                  [&](Envelope ready) { return state_->sender->request(std::move(ready), timeout, stop).wait(stop); });
}

PendingReply Transport::request_async(Envelope envelope, Duration timeout, const std::stop_token& stop) {
    return traced(options(), std::move(envelope),
                  [&](Envelope ready) { return state_->sender->request(std::move(ready), timeout, stop); });
}

void Transport::reply(const Envelope& request, Envelope response, const std::stop_token& stop) {
    traced(options(), std::move(response),
           [&](Envelope ready) { state_->sender->reply(request, std::move(ready), stop); });
}

void Transport::connect(const std::stop_token& stop) {
    detail::admin::connect(*state().core, stop);
}

void Transport::setup(const std::stop_token& stop) {
    detail::admin::setup(*state().core, stop);
}

void Transport::setup_delays(const std::vector<PlannedDelay>& delays, const std::stop_token& stop) {
    const detail::SendPlan plan{options()};
    std::vector<detail::DelayRoute> routes;
    for (const auto& [delay, routing_key, queue] : delays) {
        const Envelope plain =
            Envelope{}.with(DelayStamp{delay}).with(AmqpStamp{.routing_key = routing_key, .queue = queue});
        // Each of these takes a way of its own.
        for (const Envelope& envelope : {plain, plain.with_header("CC", Array{})}) {
            for (const int priority : {0, detail::DelayPlan::high_priority}) {
                if (const auto message = plan.message(envelope.with(PriorityStamp{priority})); message.delay) {
                    routes.push_back(*message.delay);
                }
            }
        }
    }
    detail::admin::setup_delays(*state().core, routes, stop);
}

std::vector<TopologyFinding> Transport::check_topology(const std::stop_token& stop) {
    return detail::admin::check_topology(*state().core, stop);
}

std::vector<QueueStats> Transport::queue_stats(const std::stop_token& stop) {
    return detail::admin::queue_stats(*state().core, stop);
}

std::size_t Transport::message_count(const std::stop_token& stop) {
    std::size_t count = 0;
    for (const QueueStats& queue : queue_stats(stop)) {
        count += queue.messages;
    }
    return count;
}

std::size_t Transport::purge(const std::stop_token& stop) {
    return detail::admin::purge(*state().core, stop);
}

Metrics Transport::metrics() const {
    Metrics metrics;
    state().core->health().add_to(metrics);
    state_->sender->sends().add_to(metrics);
    state_->receiver->buffer().add_to(metrics);
    return metrics;
}

Health Transport::health() const {
    return state().core->health().health();
}

const Options& Transport::options() const {
    return state().core->options();
}

void Transport::close(const std::stop_token& stop) {
    const auto kept_alive = state_;
    close_state(state(), stop);
}

std::optional<Envelope> detail::TransportAccess::poll(Transport& transport) {
    return transport.state().receiver->poll();
}

bool detail::TransportAccess::holds(Transport& transport, const Envelope& envelope) {
    return transport.state().receiver->buffer().holds(envelope);
}

void detail::TransportAccess::keep_unreadable(Transport& transport) {
    transport.state().receiver->keep_unreadable();
}

void detail::TransportAccess::watch(Transport& transport, std::function<void()> notify) {
    transport.state().receiver->buffer().watch(std::move(notify));
}

} // namespace consoomer
