#include "sender.hpp"

#include "amqp/store/claim_check.hpp"

#include <algorithm>

namespace consoomer::detail {

namespace {

/// A send that follows a write this closely, or this many unconfirmed ones, is likely to be followed by more.
constexpr Duration burst_gap = std::chrono::microseconds{30};
constexpr std::size_t burst_unconfirmed = 4;
/// A burst is encoded this many at a time. Their memory then comes back from the allocator's fastest cache.
constexpr std::size_t handful = 6;
/// Large messages that pile up before the socket each take fresh memory, whose page faults cost more than sending them.
/// So their caller waits for the socket, but no longer than a link of 1 Gbit/s would make it.
constexpr std::size_t paced_bytes_per_microsecond = 125;
constexpr Duration longest_pause = std::chrono::milliseconds{20};

} // namespace

Sender::Sender(std::shared_ptr<TransportCore> core)
    : core_{std::move(core)}, plan_{core_->options()}, sends_{*core_, [this] { publisher_.pump(); }},
      publisher_{*core_, sends_, requests_, plan_.delays()}, line_timer_{core_->loop()}, sweep_timer_{core_->loop()} {
    const std::vector<QueueOptions> queues = queues_of(core_->options().topology);
    for (const QueueOptions& queue : queues) {
        if (is_stream(queue)) {
            streams_.push_back(queue.name);
        }
    }
    only_streams_ = streams_.size() == queues.size();
}

/// The publisher would find this out too, at the price of the connection.
void Sender::refuse_decimal_for_stream(const Outgoing& message) const {
    const bool to_queue = message.delay ? !message.delay->target_queue.empty() : message.exchange.empty();
    if (streams_.empty() || !has_decimal(message.headers())) {
        return;
    }
    const std::string_view queue = message.delay ? message.delay->target_queue : message.routing_key;
    if (to_queue ? std::find(streams_.begin(), streams_.end(), queue) != streams_.end() : only_streams_) {
        throw InvalidArgument{"a header holds a decimal, which stream " +
                              in_quotes(to_queue ? queue : streams_.front()) + " cannot store; send it as text"};
    }
}

SendQueue::Added Sender::submit(const std::shared_ptr<Publish>& publish, bool caller_waits,
                                const std::stop_token& stop) {
    EventLoop::require_right_to_wait();
    const SendQueue::Added added = *admitted(publish->message, [&](CircuitBreaker::Ticket ticket) {
        publish->ticket = ticket;
        return sends_.add(publish, publish->reply_deadline.value_or(never), stop);
    });
    have_written(added, caller_waits);
    return added;
}

void Sender::have_written(const SendQueue::Added& added, bool caller_waits) {
    if (added.untaken == 1) {
        wake_publisher(caller_waits || (added.unconfirmed < burst_unconfirmed &&
                                        Clock::now() > last_own_write_.load(std::memory_order_relaxed) + burst_gap));
    } else if (added.untaken >= handful && !caller_waits) {
        core_->loop().try_run([this] { publisher_.pump(); }, true);
    }
    if (added.fills_batch && !caller_waits) {
        core_->loop().poll_ready();
    }
}

void Sender::wake_publisher(bool at_once) {
    if (at_once && core_->loop().try_run([this] { publisher_.pump(); })) {
        last_own_write_.store(Clock::now(), std::memory_order_relaxed);
    } else if (at_once ||
               !pump_posted_.exchange(true)) { // by the time it runs, there is more to go into the same write
        post([](Sender& self) {
            self.pump_posted_.exchange(false); // unlike a store, it makes what was added meanwhile visible
            self.publisher_.pump();
        });
    }
}

bool Sender::withdraw(Publish& publish) {
    sends_.unwatch(publish, true);
    const bool written = publish.stage.exchange(Publish::Stage::withdrawn) != Publish::Stage::unwritten;
    if (!sends_.is_done(publish)) {
        post([](Sender& self) { self.publisher_.sweep(); });
    }
    return written;
}

void Sender::await_start(Publish& publish, const SendQueue::Added& added, const std::stop_token& stop) {
    if (added.ready) {
        if (publish.paced) {
            const Duration pause{static_cast<Duration::rep>(publish.message.size / paced_bytes_per_microsecond)};
            sends_.await_written(publish, deadline_after(std::min(pause, longest_pause)), stop);
        }
        return;
    }
    bool failed = false;
    if (!sends_.await_channel(publish, added, failed, stop)) {
        ErrorValue::cancelled().for_send(withdraw(publish)).raise();
    }
    if (failed) {
        publish.failure->raise();
    }
}

/// A caller that blocks anyway does it itself, so that threads store side by side and hold up no other sends.
void Sender::store_body(Outgoing& message, const std::stop_token& stop) {
    EventLoop::require_right_to_wait();
    const std::string& body = message.envelope.body();
    try {
        message.refer_to(
            core_->claim_check()->store(body, message.body_origin.get(), EitherStop{stop, core_->closing()}.token()));
    } catch (const Cancelled&) {
        core_->retries().raise_interrupted();
    }
    if (send_waits_for_confirm(core_->options().publish)) { // the window need not bound what a waiting caller holds
        message.size -= body.size();
    }
}

void Sender::send_unawaited(Outgoing&& message, const std::stop_token& stop) {
    EventLoop::require_right_to_wait();
    std::shared_ptr<Publish> watched;
    const SendQueue::Added added = *admitted(message, [&](CircuitBreaker::Ticket ticket) {
        return sends_.add_new(std::move(message), ticket, watched, stop);
    });
    have_written(added, false);
    if (watched) {
        await_start(*watched, added, stop);
        sends_.unwatch(*watched, false);
    }
}

void Sender::send_planned(Outgoing&& message, const std::stop_token& stop) {
    if (message.body == Outgoing::Body::to_store) {
        store_body(message, stop);
    }
    if (!send_waits_for_confirm(core_->options().publish)) {
        send_unawaited(std::move(message), stop);
        return;
    }
    const auto publish = std::make_shared<Publish>(std::move(message));
    publish->seen = true;
    submit(publish, true, stop);
    if (!sends_.await_outcome(*publish, stop)) {
        ErrorValue::cancelled().for_send(withdraw(*publish)).raise();
    }
    if (publish->failure) {
        publish->failure->raise();
    }
}

void Sender::send(Envelope&& envelope, const std::stop_token& stop) {
    send_planned(plan_.message(std::move(envelope)), stop);
}

void Sender::reply(const Envelope& request, Envelope response, const std::stop_token& stop) {
    send_planned(plan_.reply(request, std::move(response)), stop);
}

Confirmation Sender::send_async(Envelope envelope, const std::stop_token& stop) {
    auto publish = std::make_shared<Publish>(plan_.message(std::move(envelope)));
    await_start(*publish, submit(publish, false, stop), stop);
    return {shared_from_this(), std::move(publish)};
}

void Sender::flush(bool for_all_threads, const std::stop_token& stop) {
    if (!sends_.await_all(never, stop)) {
        ErrorValue::cancelled().raise();
    }
    if (const auto failure = for_all_threads ? sends_.take_all_failures() : sends_.take_own_failures(0)) {
        failure->raise();
    }
}

std::shared_ptr<PendingRequest> Sender::new_request(Envelope envelope, Duration timeout) {
    if (timeout <= Duration::zero()) {
        throw InvalidArgument{"a request's timeout must be positive"};
    }
    auto call = std::make_shared<PendingRequest>(core_->loop());
    // Counting down keeps these apart from the message ids.
    const MessageIds::Text id = sends_.message_ids().of(0 - ++request_count_);
    call->correlation_id.assign(id.begin(), id.end());
    call->timeout = timeout;
    call->deadline = deadline_after(timeout);
    call->request = std::make_shared<Publish>(plan_.message(std::move(envelope)));
    call->request->reply_deadline = call->deadline;
    call->request->seen = true;
    Properties& properties = call->request->message.rewrite().properties;
    properties.correlation_id = call->correlation_id;
    properties.reply_to = direct_reply_queue;
    return call;
}

ErrorValue Sender::unanswered(const PendingRequest& call, bool written) const {
    return ErrorValue::timeout((written ? "no reply came within " : "the request could not be sent within ") +
                               setting("its timeout", call.timeout) + " s")
        .during("calling exchange " + in_quotes(core_->options().topology.exchange))
        .for_send(written);
}

PendingReply Sender::request(Envelope envelope, Duration timeout, const std::stop_token& stop) {
    const auto call = new_request(std::move(envelope), timeout);
    requests_.add(call);
    PendingReply pending{shared_from_this(), call};
    submit(call->request, true, stop);
    return pending;
}

Envelope Sender::await_reply(PendingRequest& call, const std::stop_token& stop) {
    if (!requests_.await(call, call.deadline, stop)) {
        if (Clock::now() < call.deadline) {
            ErrorValue::cancelled().for_send(true).raise();
        }
        requests_.remove(call);
        if (!call.reply && !call.failure) {
            call.failure = unanswered(call, withdraw(*call.request));
        }
    }
    if (call.reply) {
        return *call.reply;
    }
    call.failure.value_or(ErrorValue::closed()).raise();
}

std::optional<ErrorValue> Sender::close(Clock::time_point deadline, const std::stop_token& stop) {
    core_->loop().run([this] {
        sends_.close();
        requests_.fail_all(ErrorValue::closed());
    });
    sends_.await_all(deadline, stop);
    core_->loop().run([this] {
        shut_down_ = true;
        line_timer_.cancel();
        sweep_timer_.cancel();
        fail_in_line(never, true);
    });
    core_->loop().run([this] { publisher_.shut_down(); });
    core_->loop().run([this] { core_->loop().remove_listener(publisher_); });
    return sends_.take_all_failures();
}

} // namespace consoomer::detail
