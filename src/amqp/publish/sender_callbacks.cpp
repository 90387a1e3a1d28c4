// The sender's calls that never wait.
#include "sender.hpp"

namespace consoomer::detail {

bool Sender::submit_now(const std::shared_ptr<Publish>& publish, SendQueue::IfFull if_full) {
    const auto added = admitted(publish->message, [&](CircuitBreaker::Ticket ticket) {
        publish->ticket = ticket;
        return sends_.add_now(publish, if_full);
    });
    if (added && added->untaken == 1) {
        wake_publisher(false);
    } else if (added && added->place_in_line == 1) {
        post([](Sender& self) { self.watch_line(); });
    }
    return added.has_value();
}

bool Sender::try_send(Outgoing message, Callback done) {
    const auto publish = std::make_shared<Publish>(std::move(message));
    publish->seen = true;
    publish->on_done = std::move(done);
    return submit_now(publish, SendQueue::IfFull::refuse);
}

Canceller Sender::begin_send(Outgoing message, bool told, Callback done) {
    const auto publish = std::make_shared<Publish>(std::move(message));
    publish->seen = told;
    publish->watched = false;
    publish->on_done = std::move(done);
    Canceller canceller = [alive = weak_from_this(), open = std::weak_ptr{publish}] {
        if (const auto sender = alive.lock()) {
            sender->post([open](Sender& self) {
                if (const auto send = open.lock()) {
                    self.cancel(*send);
                }
            });
        }
    };
    submit_now(publish, SendQueue::IfFull::stand_in_line);
    return canceller;
}

/// Whether it had been written.
bool Sender::cancel(Publish& publish) {
    const bool written = publish.stage.exchange(Publish::Stage::withdrawn) == Publish::Stage::written;
    if (!sends_.is_done(publish) && !shut_down_) {
        publish.may_have_arrived = publish.may_have_arrived || written;
        sweep_timer_.set_by(Clock::now(), [this] { sweep(); });
    }
    return written;
}

void Sender::sweep() {
    fail_in_line(Clock::time_point::min(), true);
    publisher_.sweep();
}

/// All wait equally long, so the first in line is the first to be overdue.
void Sender::watch_line() {
    const Duration limit = core_->options().connection.write_timeout;
    if (const auto since = sends_.line_since()) {
        line_timer_.set_by(deadline_or_never(limit, *since), [this, limit] {
            fail_in_line(Clock::now() - limit, false);
            watch_line();
        });
    }
}

void Sender::fail_in_line(Clock::time_point cutoff, bool seek_withdrawn) {
    Publishes failed = sends_.take_from_line(cutoff, seek_withdrawn);
    for (const auto& publish : failed) {
        core_->retries().record(publish->ticket, CircuitBreaker::Outcome::ignored);
        if (publish->reply_deadline) {
            requests_.fail(publish->message.properties().correlation_id.value_or(""), *publish->failure);
        }
    }
    sends_.finish(failed);
}

/// Fails a request when its time is up or it is cancelled. Once the request has ended, it does nothing.
class Sender::RequestDeadline final : public PendingCall {
public:
    RequestDeadline(Sender& sender, std::shared_ptr<PendingRequest> call)
        : PendingCall{sender.core_->loop(), [](const std::exception_ptr&) {}}, sender_{&sender},
          call_{std::move(call)} {}

    void begin() override {
        timer().set(call_->deadline, [this] { fail(std::nullopt); });
    }
    void abort(const ErrorValue& reason) override { fail(reason); }

private:
    void fail(const std::optional<ErrorValue>& reason) {
        if (sender_->requests_.is_open(*call_)) {
            const bool written = sender_->cancel(*call_->request);
            sender_->requests_.fail(call_->correlation_id, reason
                                                               ? reason->during("waiting for a reply").for_send(written)
                                                               : sender_->unanswered(*call_, written));
        }
        end(nullptr);
    }

    Sender* sender_;
    std::shared_ptr<PendingRequest> call_;
};

Canceller Sender::begin_request(Envelope envelope, Duration timeout, std::vector<Envelope>& replies, Callback done) {
    const auto call = new_request(std::move(envelope), timeout);
    // The deadline cannot begin before the request is queued, and must be cancelled whichever comes first.
    struct Deadline {
        std::mutex mutex;
        Canceller cancel;
        bool request_ended = false;
    };
    const auto deadline = std::make_shared<Deadline>();
    call->ended.add([] { return true; },
                    [call, deadline, &replies, done = std::move(done)] {
                        {
                            const std::lock_guard lock{deadline->mutex};
                            deadline->request_ended = true;
                            if (deadline->cancel) {
                                deadline->cancel();
                            }
                        }
                        if (call->reply) {
                            replies.push_back(*call->reply);
                        }
                        done(call->reply ? nullptr : call->failure->exception());
                    });
    requests_.add(call);
    try {
        submit_now(call->request, SendQueue::IfFull::stand_in_line);
    } catch (...) {
        if (requests_.forget(*call)) {
            throw;
        }
        return {};
    }
    const std::lock_guard lock{deadline->mutex};
    try {
        if (!deadline->request_ended) {
            deadline->cancel = core_->calls().begin(std::make_shared<RequestDeadline>(*this, call));
        }
    } catch (const Closed&) { // `close` ends the request
    }
    return deadline->cancel;
}

Canceller Sender::begin_flush(Callback done) {
    const auto shared = std::make_shared<Callback>(std::move(done));
    const std::uint64_t id = sends_.when_flushed([self = shared_from_this(), shared] {
        const auto failure = self->sends_.take_all_failures();
        (*shared)(failure ? failure->exception() : nullptr);
    });
    // Even if nothing is open, so that the callbacks of the earlier sends come first.
    post([](Sender& self) { self.sends_.complete_due(); });
    return [alive = weak_from_this(), id, open = std::weak_ptr{shared}] {
        const auto callback = open.lock();
        if (const auto self = alive.lock(); self && callback && self->sends_.forget(id)) {
            (*callback)(ErrorValue::cancelled().exception());
        }
    };
}

void Sender::notify_when_room(Completion notice) {
    sends_.when_room(std::move(notice));
    post([](Sender& self) { self.sends_.complete_due(); });
}

} // namespace consoomer::detail
