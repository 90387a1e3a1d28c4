#include <consoomer/transport.hpp>

#include "amqp/topology/admin.hpp"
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
        if (detail::EventLoop::is_in_completion() && !state->closed.wait(Clock::now(), {})) {
            detail::TransportState::begin_close(state, {}, detail::log_failure_of_destructor(state->core->log()));
            return;
        }
        state->close({});
    } catch (const std::exception&) {
        state->core->log().current_exception("while the transport was being destroyed");
    }
    state->core->log().close();
}

template <class Function>
void require_callback(const Function& callback) {
    if (!callback) {
        throw InvalidArgument{"the callback is empty; pass a function that can be called"};
    }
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
    traced(options(), std::move(envelope), [&](Envelope&& ready) { state_->sender->send(std::move(ready), stop); });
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
    state().close(stop);
}

bool Transport::try_send(const Envelope& envelope, Callback done) {
    require_callback(done);
    state().prepare_to_call_back();
    detail::Sender& sender = *state_->sender;
    // Asked first, so that a refusal starts no span.
    return sender.sends().would_take(envelope.body().size()) && traced(options(), envelope, [&](Envelope ready) {
               return sender.try_send(sender.plan().message(std::move(ready)), std::move(done));
           });
}

void Transport::notify_when_room(std::function<void()> notice) {
    require_callback(notice);
    state().prepare_to_call_back();
    state_->sender->notify_when_room(std::move(notice));
}

std::vector<Envelope> Transport::try_get() {
    state().prepare_to_call_back();
    std::vector<Envelope> batch;
    if (std::optional<Envelope> first = state_->receiver->poll()) {
        batch.push_back(std::move(*first));
        detail::DeliveryBuffer::TakeCall call;
        if (const std::size_t more = options().consume.batch_size - 1; more > 0) {
            state_->receiver->take_now(batch, more, call);
        }
    }
    return batch;
}

void Transport::notify_when_message(std::function<void()> notice) {
    require_callback(notice);
    state().prepare_to_call_back();
    state_->receiver->notify_when_message(std::move(notice));
}

void Transport::begin_connect(Callback done) {
    require_callback(done);
    state().prepare_to_call_back();
    detail::admin::begin_connect(*state_->core, std::move(done));
}

void Transport::begin_setup(Callback done) {
    require_callback(done);
    detail::TransportAccess::begin_setup(*this, std::move(done));
}

void Transport::begin_close(Callback done) {
    require_callback(done);
    detail::TransportState::begin_close(detail::TransportAccess::state(*this), {}, std::move(done));
}

const std::shared_ptr<detail::TransportState>& detail::TransportAccess::state(Transport& transport) {
    static_cast<void>(transport.state()); // for its checks
    return transport.state_;
}

detail::Canceller detail::TransportAccess::begin_send(Transport& transport, Envelope envelope, const Envelope* request,
                                                      bool told, Callback done) {
    transport.state().prepare_to_call_back();
    Sender& sender = *transport.state_->sender;
    return traced(transport.options(), std::move(envelope), [&](Envelope ready) {
        const SendPlan& plan = sender.plan();
        return sender.begin_send(request != nullptr ? plan.reply(*request, std::move(ready))
                                                    : plan.message(std::move(ready)),
                                 told, std::move(done));
    });
}

detail::Canceller detail::TransportAccess::begin_setup(Transport& transport, Callback done) {
    transport.state().prepare_to_call_back();
    return admin::begin_setup(*transport.state_->core, std::move(done));
}

std::optional<Envelope> detail::TransportAccess::poll(Transport& transport) {
    return transport.state().receiver->poll();
}

bool detail::TransportAccess::holds(Transport& transport, const Envelope& envelope) {
    return transport.state().receiver->buffer().holds(envelope);
}

QueueStats detail::TransportAccess::declare(Transport& transport, const Declarations& steps,
                                            const std::stop_token& stop) {
    return admin::declare(*transport.state().core, steps, stop);
}

void detail::TransportAccess::keep_unreadable(Transport& transport) {
    transport.state().receiver->keep_unreadable();
}

void detail::TransportAccess::watch(Transport& transport, std::function<void()> notify, bool serves_io) {
    transport.state().receiver->buffer().watch(std::move(notify), serves_io);
}

std::function<void(const std::stop_token&)> detail::TransportAccess::io_wait(Transport& transport) {
    return [receiver = transport.state().receiver](const std::stop_token& stop) { receiver->buffer().serve_io(stop); };
}

} // namespace consoomer
