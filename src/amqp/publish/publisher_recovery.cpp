// What the publisher does about failures and deadlines.
#include "publisher.hpp"

#include <algorithm>

namespace consoomer::detail {

namespace {

/// A full queue nacks too, and should not cost a channel for each message.
constexpr Duration replacement_interval = std::chrono::milliseconds{250};
/// Bounds what a channel remembers of sends that it gave up on.
constexpr std::size_t most_abandoned = 65'536;

bool is_withdrawn(const std::shared_ptr<Publish>& publish) {
    return publish->stage == Publish::Stage::withdrawn;
}

void mark_unknown(const Publishes& in_flight) {
    for (const auto& publish : in_flight) {
        publish->may_have_arrived = true;
    }
}

std::string destination_of(const Outgoing& message, const TopologyOptions& topology) {
    if (message.delay ? !message.delay->target_queue.empty() : message.exchange.empty()) {
        return "queue " + in_quotes(message.delay ? message.delay->target_queue : message.routing_key);
    }
    return "exchange " + in_quotes(topology.exchange) + " with routing key " + in_quotes(message.routing_key);
}

} // namespace

void Publisher::on_channel_lost(const ErrorValue& failure) {
    channel_.reset();
    declared_ = declared_ && !core_->options().topology.redeclare_on_reconnect;
    if (state_ == State::opening) {
        on_open_failed(failure);
        return;
    }
    forget_channel();
    delays_.reset(failure);
    const bool culprit_known = window_.size() == 1 && window_.abandoned() == 0;
    Publishes in_flight;
    window_.reset(in_flight);
    if (culprit_known && failure.reply_code == AMQP_INTERNAL_ERROR &&
        has_decimal(in_flight.front()->message.headers())) {
        ErrorValue refusal = failure.during("a stream on its route cannot store a decimal header; send that as text");
        refusal.retryable = false;
        mark_unknown(in_flight); // it may be in the other queues of its route
        on_refused(std::move(in_flight), true, refusal);
    } else if (failure.retryable) {
        mark_unknown(in_flight);
        retry_or_fail(std::move(in_flight), failure);
    } else {
        on_refused(std::move(in_flight), culprit_known, failure);
    }
    requests_->fail_written(failure);
    pump();
}

void Publisher::give_up_channel(const std::string& reason) {
    channel_->close();
    on_channel_lost(ErrorValue::connection(ConnectStage::established, reason));
}

/// A send may have been dropped between two of the lists, so the send queue says which are still open.
void Publisher::on_loop_failed(const ErrorValue& failure) {
    const bool was_shut_down = state_ == State::shut_down;
    backoff_.cancel();
    deadline_.cancel();
    declarer_.reset();
    delays_.reset();
    channel_.reset();
    forget_channel();
    state_ = was_shut_down ? State::shut_down : State::closed;
    window_ = {};
    queued_.clear();
    scratch_.clear();
    finished_.clear();
    for (auto& publish : sends_->take_all_open()) {
        publish->may_have_arrived = publish->stage != Publish::Stage::unwritten;
        fail(std::move(publish), failure);
    }
    sends_->finish(finished_);
    requests_->fail_written(failure);
}

void Publisher::forget_channel() {
    state_ = State::closed;
    sends_->set_ready(false);
    listening_for_replies_ = false;
    nacked_one_ = false;
    takes_decimals_.clear();
}

/// On RabbitMQ 3.10, a channel whose first publish to a quorum queue finds the leader dead nacks every later one too.
/// A new channel looks the leader up again.
void Publisher::leave_doubtful_channel(Clock::time_point now) {
    if (window_.abandoned() > most_abandoned) {
        give_up_channel("the broker has left too many earlier sends unanswered");
        return;
    }
    if (!nacked_one_ || !window_.empty() || blocked_ || now < next_replacement_ || requests_->any_written()) {
        return;
    }
    next_replacement_ = now + replacement_interval;
    std::exchange(channel_, nullptr)->close();
    forget_channel();
    window_ = {};
}

/// The broker does not say which publish it closed the channel for, and those before it may be stored unconfirmed.
void Publisher::on_refused(Publishes in_flight, bool culprit_known, const ErrorValue& failure) {
    if (!culprit_known) {
        mark_unknown(in_flight);
    }
    for (auto& publish : in_flight) {
        const bool delay_gone = publish->message.delay && failure.reply_code == 404 && !publish->delay_redeclared;
        if (publish->reply_deadline || !(culprit_known ? delay_gone : core_->options().retry.enabled)) {
            fail(std::move(publish),
                 culprit_known
                     ? failure
                     : failure.during("the broker refused this send, or another that was open at the same time"));
        } else {
            publish->delay_redeclared = publish->delay_redeclared || culprit_known;
            publish->alone = true;
            requeue(std::move(publish));
        }
    }
}

void Publisher::on_open_failed(const ErrorValue& failure) {
    state_ = State::closed;
    take_fresh(Clock::now());
    retry_or_fail(take_queued(), failure);
    pump();
}

void Publisher::on_delay_declared(const std::optional<ErrorValue>& failure) {
    const auto waiting =
        std::find_if(queued_.begin(), queued_.end(), [this](const auto& send) { return send->id == delayed_id_; });
    if (failure && waiting != queued_.end()) {
        Publishes failed{std::move(*waiting)};
        queued_.erase(waiting);
        retry_or_fail(std::move(failed), *failure);
    }
    // If the connection has been lost, our own channel may be about to hear of it.
    core_->loop().defer([this] { pump(); });
}

void Publisher::retry_or_fail(Publishes publishes, const ErrorValue& failure) {
    if (publishes.empty()) {
        return;
    }
    CircuitBreaker::Ticket ticket;
    for (const auto& publish : publishes) {
        ticket.probe = std::exchange(publish->ticket.probe, false) || ticket.probe;
    }
    core_->retries().record(ticket, failure);
    const bool breaker_open = core_->retries().breaker_state() != CircuitState::closed;
    const RetryOptions& retry = core_->options().retry;
    std::size_t most_attempts = 0;
    for (auto& publish : publishes) {
        const bool written_request = publish->reply_deadline && publish->stage != Publish::Stage::unwritten;
        if (!retry.enabled || !failure.retryable || written_request || is_withdrawn(publish)) {
            fail(std::move(publish), failure);
        } else if (++publish->failed_attempts >= retry.count || breaker_open) {
            const ErrorValue last = explained(*publish, failure);
            const std::size_t attempts = publish->failed_attempts;
            fail(std::move(publish),
                 attempts >= retry.count ? ErrorValue::exhausted(last, attempts) : ErrorValue::circuit_open(&last));
        } else {
            most_attempts = std::max(most_attempts, publish->failed_attempts);
            core_->retries().count_retry();
            requeue(std::move(publish));
        }
    }
    if (most_attempts > 0 && !backoff_.is_set()) {
        backoff_.set(deadline_after(core_->retries().policy().delay_after(most_attempts)), [this] { pump(); });
    }
}

void Publisher::requeue(std::shared_ptr<Publish> publish) {
    publish->since = Clock::now();
    const auto place = std::partition_point(queued_.begin(), queued_.end(),
                                            [&](const auto& other) { return other->id < publish->id; });
    queued_.insert(place, std::move(publish));
}

ErrorValue Publisher::explained(const Publish& publish, const ErrorValue& failure) const {
    return failure.during("sending to " + destination_of(publish.message, core_->options().topology))
        .for_send(publish.may_have_arrived);
}

void Publisher::fail(std::shared_ptr<Publish> publish, const ErrorValue& failure) {
    const bool has_cause =
        failure.kind == ErrorValue::Kind::exhausted || failure.kind == ErrorValue::Kind::circuit_open;
    publish->failure = std::make_unique<ErrorValue>(has_cause ? failure : explained(*publish, failure));
    core_->retries().record(publish->ticket, CircuitBreaker::Outcome::ignored);
    if (publish->reply_deadline) {
        requests_->fail(publish->message.properties().correlation_id.value_or(""), *publish->failure);
    }
    finished_.push_back(std::move(publish));
}

Publishes Publisher::take_queued() {
    Publishes all{std::make_move_iterator(queued_.begin()), std::make_move_iterator(queued_.end())};
    queued_.clear();
    return all;
}

void Publisher::sweep() {
    if (state_ == State::shut_down) {
        return;
    }
    take_fresh(Clock::now());
    Publishes withdrawn;
    window_.abandon_if(is_withdrawn, return_keys(), withdrawn);
    for (auto& publish : take_queued()) {
        if (is_withdrawn(publish)) {
            withdrawn.push_back(std::move(publish));
        } else {
            queued_.push_back(std::move(publish));
        }
    }
    for (auto& publish : withdrawn) {
        fail(std::move(publish), ErrorValue::cancelled());
    }
    pump();
}

void Publisher::shut_down() {
    take_fresh(Clock::now());
    state_ = State::shut_down;
    backoff_.cancel();
    deadline_.cancel();
    declarer_.reset();
    delays_.reset();
    if (channel_) {
        std::exchange(channel_, nullptr)->close();
    }
    Publishes left;
    window_.reset(left);
    mark_unknown(left);
    for (auto& publish : take_queued()) {
        left.push_back(std::move(publish));
    }
    ErrorValue failure = ErrorValue::closed();
    failure.message +=
        " before the confirm came" + (blocked_ ? "; the broker is blocking publishers (" + *blocked_ + ")" : "");
    for (auto& publish : left) {
        fail(std::move(publish), failure);
    }
    sends_->finish(finished_);
}

Clock::time_point Publisher::stall_deadline(const Publish& publish) const {
    return deadline_or_never(confirm_timeout_of(core_->options().publish), std::max(publish.since, last_progress_));
}

/// The timer is only ever brought forward, and finds out what is overdue when it fires, so a confirm costs no timer.
void Publisher::watch_deadlines(Clock::time_point oldest_written) {
    Clock::time_point next = store_deadline_;
    if (!window_.empty()) {
        next = std::min(next, deadline_or_never(confirm_timeout_of(core_->options().publish), oldest_written));
    }
    if (stalled_ && !queued_.empty()) {
        next = std::min(next, stall_deadline(*queued_.front()));
    }
    deadline_.set_by(next, [this] { on_deadline(); });
}

void Publisher::on_deadline() {
    const Clock::time_point now = Clock::now();
    expire_unconfirmed(now);
    expire_stalled(now);
    expire_store(now);
    pump();
}

void Publisher::expire_unconfirmed(Clock::time_point now) {
    const Options& options = core_->options();
    const Duration limit = confirm_timeout_of(options.publish);
    Clock::time_point oldest_kept = now;
    Clock::time_point newest_overdue = Clock::time_point::min();
    Publishes overdue;
    window_.abandon_if(
        [&](const std::shared_ptr<Publish>& publish) {
            if (now < deadline_or_never(limit, publish->since)) {
                oldest_kept = std::min(oldest_kept, publish->since);
                return false;
            }
            // A blocked broker still has the message to read, so this attempt is another wait and not a duplicate.
            if (blocked_ && options.retry.enabled && publish->failed_attempts + 1 < options.retry.count) {
                ++publish->failed_attempts;
                core_->retries().count_retry();
                publish->since = now;
                return false;
            }
            newest_overdue = std::max(newest_overdue, publish->since);
            return true;
        },
        return_keys(), overdue);
    watch_deadlines(oldest_kept);
    if (overdue.empty()) {
        return;
    }
    const ErrorValue failure =
        ErrorValue::timeout("no confirm came within " + setting("confirm_timeout", limit) +
                            (blocked_ ? "; the broker is blocking publishers (" + *blocked_ + ")" : ""));
    mark_unknown(overdue);
    retry_or_fail(std::move(overdue), failure);
    channel_->drop_connection_if_silent_since(newest_overdue, failure);
}

void Publisher::expire_stalled(Clock::time_point now) {
    while (stalled_ && !queued_.empty() && now >= stall_deadline(*queued_.front())) {
        const std::string cause = blocked_ ? "the broker is blocking publishers (" + *blocked_ + ")"
                                           : "the broker is not reading or confirming";
        fail(std::move(queued_.front()),
             ErrorValue::timeout("it could not be written within " +
                                 setting("confirm_timeout", confirm_timeout_of(core_->options().publish)) + ": " +
                                 cause));
        queued_.pop_front();
    }
}

} // namespace consoomer::detail
