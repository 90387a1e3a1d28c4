#include "consume_loop.hpp"

#include "common/scope_exit.hpp"
#include "common/trace_scope.hpp"

namespace consoomer::detail {

namespace {

class ConsumeLoop {
public:
    ConsumeLoop(TransportCore& core, Receiver& receiver, SendQueue& sends,
                const std::function<void(const Envelope&)>& handler, std::stop_token stop)
        : core_{&core}, receiver_{&receiver}, sends_{&sends}, handler_{&handler}, stop_{std::move(stop)} {
        receiver_->enter_consume_loop();
    }
    ConsumeLoop(const ConsumeLoop&) = delete;
    ConsumeLoop& operator=(const ConsumeLoop&) = delete;

    ~ConsumeLoop() {
        if (const auto stopped = core_->is_in_forked_child() ? std::nullopt : receiver_->leave_consume_loop()) {
            const Clock::time_point rpc_deadline = deadline_or_never(core_->options().connection.rpc_timeout);
            stopped->wait(std::min(rpc_deadline, deadline_after(parting_grace)), {});
        }
    }

    void run() {
        while (take_one()) {
            for (const Envelope& envelope : taken_) {
                handle(envelope);
            }
            taken_.clear();
        }
    }

private:
    /// False when the loop is to end.
    bool take_one() {
        core_->require_own_process();
        try {
            const bool go_on = receiver_->take(taken_, 1, call_, true, stop_);
            last_outage_.clear();
            return go_on;
        } catch (const Closed&) {
            return false;
        } catch (const Error& error) {
            if (!error.retryable()) {
                throw;
            }
            core_->retries().count_retry();
            if (last_outage_ != error.what()) {
                last_outage_ = error.what();
                core_->log().warn("cannot consume, and will keep trying: " + last_outage_);
            }
            return true;
        }
    }

    void handle(const Envelope& envelope) {
        const std::uint64_t first_send = sends_->next_id();
        try {
            const std::optional<Error> refusal = ask_handler(envelope);
            core_->require_own_process(); // a handler that forks returns twice
            await_sends(first_send);
            if (refusal) {
                receiver_->reject_because(envelope, *refusal);
            } else {
                receiver_->settle(envelope, Verdict::ack);
            }
        } catch (const std::exception& error) {
            keep(envelope, error.what());
        } catch (...) {
            if (!std::current_exception()) { // not C++'s own: the thread is being cancelled
                throw;
            }
            keep(envelope, "the handler threw something that is not a std::exception");
        }
    }

    /// Why the handler rejects the message, if it does.
    std::optional<Error> ask_handler(const Envelope& envelope) {
        try {
            call_handler(envelope);
            return std::nullopt;
        } catch (const Error& error) {
            if (!rejects_message(error)) {
                throw;
            }
            return Error{error.what()};
        }
    }

    void call_handler(const Envelope& envelope) {
        const Clock::time_point start = Clock::now();
        stopwatch_.start(start);
        const ScopeExit record_time{[this, start] {
            stopwatch_.stop();
            receiver_->buffer().record_handler_time(Clock::now() - start);
        }};
        traced_handle(core_->options().tracer, envelope.stamp<ReceivedStamp>()->queue, envelope,
                      [&] { (*handler_)(envelope); });
    }

    /// Throws unless all that the handler sent is confirmed, or has failed in a way that the handler saw.
    void await_sends(std::uint64_t first_send) {
        if (sends_->next_id() == first_send) {
            return;
        }
        if (!sends_->await_own(first_send, never, stop_) &&
            !sends_->await_own(first_send, deadline_after(parting_grace), {})) {
            throw Cancelled{"stopped before the messages that the handler sent were confirmed"};
        }
        if (const auto failure = sends_->take_own_failures(first_send)) {
            throw Error{"a message that the handler sent has failed: " + failure->message};
        }
    }

    void keep(const Envelope& envelope, const std::string& reason) {
        core_->require_own_process();
        receiver_->hold(*amqp_delivery_of(envelope), "was not handled (" + reason + ")", true);
    }

    TransportCore* core_;
    Receiver* receiver_;
    SendQueue* sends_;
    const std::function<void(const Envelope&)>* handler_;
    std::stop_token stop_;
    DeliveryBuffer::TakeCall call_{.timeout = Duration::max()};
    std::vector<Envelope> taken_;
    std::string last_outage_;
    HealthTracker::HandlerStopwatch stopwatch_{core_->health()};
};

} // namespace

bool rejects_message(const Error& thrown) {
    return dynamic_cast<const Reject*>(&thrown) != nullptr ||
           (dynamic_cast<const DecodeError*>(&thrown) != nullptr &&
            dynamic_cast<const OtherMessageUnreadable*>(&thrown) == nullptr);
}

void run_consume_loop(TransportCore& core, Receiver& receiver, SendQueue& sends,
                      const std::function<void(const Envelope&)>& handler, const std::stop_token& stop) {
    EventLoop::require_right_to_wait();
    ConsumeLoop{core, receiver, sends, handler, stop}.run();
}

} // namespace consoomer::detail
