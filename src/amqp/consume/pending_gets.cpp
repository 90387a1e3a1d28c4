#include "pending_gets.hpp"

#include "receiver.hpp"

#include <consoomer/detail/consume/pacing.hpp>

namespace consoomer::detail {

class PendingGets::Get final : public PendingCall {
public:
    Get(PendingGets& gets, const GetRequest& request, Callback done)
        : PendingCall{gets.core_->loop(), std::move(done)}, gets_{&gets}, request_{request} {}

    void begin() override {
        in_line_ = gets_->line_.insert(gets_->line_.end(), this);
        step();
    }

    void abort(const ErrorValue& reason) override { leave(reason.exception()); }

    /// The subscriber reports that as a lost channel. What was taken stays in the batch.
    void on_loop_failed(const ErrorValue&) override {
        timer().cancel();
        pausing_ = false;
        if (left_) {
            leave(outcome_);
        } else {
            in_line_ ? static_cast<void>(step()) : begin();
        }
    }

    /// Does what can be done now. False if the consumers run, and had nothing for it.
    bool step() {
        if (pausing_ && !gets_->receiver_->buffer().has_interrupted(request_.call)) {
            return true;
        }
        pausing_ = false;
        DeliveryBuffer::Taken taken{};
        try {
            taken = gets_->receiver_->take_now(*request_.batch, request_.most, request_.call);
        } catch (const Error& error) {
            if (request_.outlives_outages && error.retryable()) {
                gets_->note_outage(0, error.what());
                pause(ReconnectPause::shortest);
            } else {
                leave(std::current_exception());
            }
            return true;
        }
        if (taken == DeliveryBuffer::Taken::none_in_time) {
            awaited_attempt_.reset();
            failed_attempts_ = 0;
            wait_for_message();
            return false;
        }
        if (taken == DeliveryBuffer::Taken::not_consuming) {
            start_consuming();
        } else {
            if (taken == DeliveryBuffer::Taken::some) {
                gets_->last_outage_.clear();
            }
            leave(nullptr);
        }
        return true;
    }

private:
    /// The timeout runs from the first time that this is asked.
    [[nodiscard]] bool is_overdue() {
        if (!request_.call.deadline) {
            request_.call.begin_to_wait();
        }
        return Clock::now() >= *request_.call.deadline;
    }

    void wait_for_message() {
        if (is_overdue()) {
            leave(nullptr);
        } else {
            timer().set_by(*request_.call.deadline, [this] { step(); });
        }
    }

    void start_consuming() {
        DeliveryBuffer& buffer = gets_->receiver_->buffer();
        const std::uint64_t attempts = buffer.progress().attempts;
        if (awaited_attempt_ == attempts) { // each step of the attempt has its own deadline
            return;
        }
        if (std::exchange(awaited_attempt_, std::nullopt) && !may_try_again(attempts, buffer.last_failure())) {
            return;
        }
        awaited_attempt_ = attempts;
        if (buffer.want_consumers()) {
            gets_->subscriber_->start(request_.outlives_outages);
        }
    }

    /// Whether the next attempt is to be made at once. If not, the call has ended or pauses.
    bool may_try_again(std::uint64_t attempt, const std::optional<ErrorValue>& failure) {
        if (!failure) {
            // A connection that is lost as often as it is made must not keep the call from ending.
            if (!request_.call.deadline) {
                request_.call.begin_to_wait();
            } else if (is_overdue()) {
                abort(gets_->receiver_->buffer().last_loss());
                return false;
            }
            return true;
        }
        if (request_.outlives_outages && failure->retryable) {
            gets_->note_outage(attempt, failure->message);
            return true;
        }
        const RetryControl::Decision next = gets_->core_->retries().after_failure(*failure, ++failed_attempts_);
        next.failure ? abort(*next.failure) : pause(next.pause);
        return false;
    }

    void pause(Duration length) {
        pausing_ = true;
        timer().set(deadline_after(length), [this] {
            pausing_ = false;
            step();
        });
    }

    void leave(std::exception_ptr failure) {
        if (const auto place = std::exchange(in_line_, std::nullopt)) {
            gets_->line_.erase(*place);
        }
        left_ = true;
        outcome_ = std::move(failure); // NOLINT(bugprone-throw-keyword-missing): stored
        end(outcome_);
        outcome_ = nullptr;
    }

    PendingGets* gets_;
    GetRequest request_;
    std::optional<std::list<Get*>::iterator> in_line_;
    /// The number of attempts to start the consumers that had ended when it asked for one.
    std::optional<std::uint64_t> awaited_attempt_;
    std::size_t failed_attempts_ = 0;
    bool pausing_ = false;
    /// These two let it end again if the first try ran out of memory.
    bool left_ = false;
    std::exception_ptr outcome_;
};

Canceller PendingGets::begin(const GetRequest& request, Callback done) {
    return core_->calls().begin(std::make_shared<Get>(*this, request, std::move(done)));
}

void PendingGets::serve() {
    if (line_.empty()) {
        return;
    }
    const DeliveryBuffer::Progress now = receiver_->buffer().progress();
    const bool concerns_all = std::exchange(seen_, now) != now;
    for (auto next = line_.begin(); next != line_.end();) {
        if (!(*next++)->step() && !concerns_all) {
            break;
        }
    }
}

/// Once for each attempt, however many calls wait for it.
void PendingGets::note_outage(std::uint64_t attempt, const std::string& cause) {
    if (attempt == 0 || std::exchange(last_failed_attempt_, attempt) != attempt) {
        core_->retries().count_retry();
    }
    if (std::exchange(last_outage_, cause) != cause) {
        core_->log().warn("cannot consume, and will keep trying: " + cause);
    }
}

} // namespace consoomer::detail
