#include "amqp/transport_state.hpp"

#include "common/trace_scope.hpp"

namespace consoomer::detail {

namespace {

/// After a stop, how long the last message's confirms and the cancelling of the consumers may each take.
constexpr Duration parting_grace = std::chrono::seconds{2};

class ConsumeLoop {
public:
    ConsumeLoop(TransportState& state, const std::function<void(const Envelope&)>& handler, std::stop_token stop)
        : state_{&state}, handler_{&handler}, stop_{std::move(stop)} {
        const std::lock_guard lock{state_->consume_loops_mutex};
        ++state_->consume_loops;
    }
    ConsumeLoop(const ConsumeLoop&) = delete;
    ConsumeLoop& operator=(const ConsumeLoop&) = delete;

    ~ConsumeLoop() {
        if (state_->core->is_in_forked_child()) {
            return;
        }
        std::unique_lock lock{state_->consume_loops_mutex};
        if (--state_->consume_loops == 0) {
            const std::shared_ptr<Latch> stopped = state_->receiver->stop_consuming();
            lock.unlock();
            const Clock::time_point rpc_deadline = deadline_or_never(state_->core->options().connection.rpc_timeout);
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
        state_->core->require_own_process();
        try {
            const bool go_on = state_->receiver->take(taken_, 1, call_, true, stop_);
            last_outage_.clear();
            return go_on;
        } catch (const Closed&) {
            return false;
        } catch (const Error& error) {
            if (!error.retryable()) {
                throw;
            }
            state_->core->retries().count_retry();
            if (last_outage_ != error.what()) {
                last_outage_ = error.what();
                state_->core->log().warn("cannot consume, and will keep trying: " + last_outage_);
            }
            return true;
        }
    }

    void handle(const Envelope& envelope) {
        const std::uint64_t first_send = state_->sender->sends().next_id();
        try {
            const std::optional<Error> refusal = ask_handler(envelope);
            state_->core->require_own_process(); // a handler that forks returns twice
            await_sends(first_send);
            if (refusal) {
                reject_because(*state_, envelope, *refusal);
            } else {
                state_->receiver->settle(envelope, Verdict::ack);
            }
        } catch (const std::exception& error) {
            keep(envelope, error.what());
        } catch (...) {
            if (!std::current_exception()) { // not C++'s own: the thread is being cancelled
                throw;
            }
            keep(envelope, "the handler threw something that is no std::exception");
        }
    }

    /// Why the handler rejects the message, if it does.
    std::optional<Error> ask_handler(const Envelope& envelope) {
        try {
            call_handler(envelope);
            return std::nullopt;
        } catch (const Reject& reason) {
            return Error{reason.what()};
        } catch (const UnreadableReply&) { // it is not about this message
            throw;
        } catch (const DecodeError& reason) {
            return Error{reason.what()};
        }
    }

    void call_handler(const Envelope& envelope) {
        const struct Stopwatch {
            DeliveryBuffer* buffer;
            Clock::time_point start;
            ~Stopwatch() { buffer->record_handler_time(Clock::now() - start); }
        } stopwatch{&state_->receiver->buffer(), Clock::now()};
        traced_handle(state_->core->options().tracer, envelope.stamp<ReceivedStamp>()->queue, envelope,
                      [&] { (*handler_)(envelope); });
    }

    /// Throws unless all that the handler sent is confirmed, or has failed in a way that the handler saw.
    void await_sends(std::uint64_t first_send) {
        SendQueue& sends = state_->sender->sends();
        if (sends.next_id() == first_send) {
            return;
        }
        if (!sends.await_own(first_send, never, stop_) &&
            !sends.await_own(first_send, deadline_after(parting_grace), {})) {
            throw Cancelled{"stopped before what the handler sent was confirmed"};
        }
        if (const auto failure = sends.take_own_failures(first_send)) {
            throw Error{"what the handler sent has failed: " + failure->message};
        }
    }

    void keep(const Envelope& envelope, const std::string& reason) {
        state_->core->require_own_process();
        state_->receiver->hold(*amqp_delivery_of(envelope), "was not handled (" + reason + ")", true);
    }

    TransportState* state_;
    const std::function<void(const Envelope&)>* handler_;
    std::stop_token stop_;
    DeliveryBuffer::TakeCall call_{.timeout = Duration::max()};
    std::vector<Envelope> taken_;
    std::string last_outage_;
};

} // namespace

void run_consume_loop(TransportState& state, const std::function<void(const Envelope&)>& handler,
                      const std::stop_token& stop) {
    ConsumeLoop{state, handler, stop}.run();
}

bool reject_because(TransportState& state, const Envelope& envelope, const Error& reason) {
    const bool rejected = state.receiver->settle(envelope, Verdict::reject);
    if (rejected) {
        state.core->log().warn("rejected message " + in_quotes(envelope.properties().message_id.value_or("")) +
                               " of queue " + in_quotes(envelope.stamp<ReceivedStamp>()->queue) + ": " + reason.what());
    }
    return rejected;
}

} // namespace consoomer::detail
