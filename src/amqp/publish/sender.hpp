#pragma once

#include "amqp/io/transport_core.hpp"
#include "common/scope_exit.hpp"
#include "pending_requests.hpp"
#include "publisher.hpp"
#include "send_queue.hpp"

#include <consoomer/confirmation.hpp>
#include <consoomer/detail/publish/outgoing.hpp>

#include <atomic>
#include <memory>
#include <optional>
#include <stop_token>

namespace consoomer::detail {

/// The sending half of a transport, as calling threads see it. transport.hpp has the contracts.
class Sender : public std::enable_shared_from_this<Sender> {
public:
    explicit Sender(std::shared_ptr<TransportCore> core);

    void send(Envelope&& envelope, const std::stop_token& stop);
    Confirmation send_async(Envelope envelope, const std::stop_token& stop);
    void flush(bool for_all_threads, const std::stop_token& stop);
    PendingReply request(Envelope envelope, Duration timeout, const std::stop_token& stop);
    void reply(const Envelope& request, Envelope response, const std::stop_token& stop);

    // These never wait, and never do the loop's work on the calling thread. If one throws, no callback comes.
    [[nodiscard]] const SendPlan& plan() const noexcept { return plan_; }
    [[nodiscard]] bool try_send(Outgoing message, Callback done);
    /// It waits in line for room. With `told`, the callback answers for a failure; without, a flush does.
    Canceller begin_send(Outgoing message, bool told, Callback done);
    /// `replies` gets the reply, and must live until the callback.
    Canceller begin_request(Envelope envelope, Duration timeout, std::vector<Envelope>& replies, Callback done);
    /// As `flush_all()`.
    Canceller begin_flush(Callback done);
    void notify_when_room(Completion notice);

    /// Ends every send by the deadline, and returns the failures that nobody has been told of.
    std::optional<ErrorValue> close(Clock::time_point deadline, const std::stop_token& stop);

    [[nodiscard]] SendQueue& sends() noexcept { return sends_; }

private:
    friend class consoomer::Confirmation;
    friend class consoomer::PendingReply;

    class RequestDeadline;

    template <class Action>
    void post(Action action);
    template <class Add>
    auto admitted(const Outgoing& message, const Add& add);
    bool submit_now(const std::shared_ptr<Publish>& publish, SendQueue::IfFull if_full);
    [[nodiscard]] std::shared_ptr<PendingRequest> new_request(Envelope envelope, Duration timeout);
    [[nodiscard]] ErrorValue unanswered(const PendingRequest& call, bool written) const;
    // On the loop.
    bool cancel(Publish& publish);
    void sweep();
    void watch_line();
    void fail_in_line(Clock::time_point cutoff, bool seek_withdrawn);

    /// A caller that will wait anyway may as well do the writing itself.
    SendQueue::Added submit(const std::shared_ptr<Publish>& publish, bool caller_waits, const std::stop_token& stop);
    void refuse_decimal_for_stream(const Outgoing& message) const;
    void have_written(const SendQueue::Added& added, bool caller_waits);
    void wake_publisher(bool at_once);
    void store_body(Outgoing& message, const std::stop_token& stop);
    void send_unawaited(Outgoing&& message, const std::stop_token& stop);
    void send_planned(Outgoing&& message, const std::stop_token& stop);
    /// Returns once it is queued on an open channel, and is not far ahead of the socket.
    void await_start(Publish& publish, const SendQueue::Added& added, const std::stop_token& stop);
    /// Its caller gives up on it. Whether it had been written.
    bool withdraw(Publish& publish);
    Envelope await_reply(PendingRequest& call, const std::stop_token& stop);

    std::shared_ptr<TransportCore> core_;
    SendPlan plan_;
    /// Among the transport's own queues.
    std::vector<std::string> streams_;
    bool only_streams_ = false;
    SendQueue sends_;
    PendingRequests requests_;
    Publisher publisher_;
    /// For the `write_timeout` of the first send that stands in line.
    Timer line_timer_;
    /// Lets one sweep serve many cancellations.
    Timer sweep_timer_;
    /// On the loop.
    bool shut_down_ = false;
    std::atomic<std::uint64_t> request_count_{0};
    std::atomic<bool> pump_posted_{false};
    std::atomic<Clock::time_point> last_own_write_{};
};

/// Runs `action(*this)` on the loop, unless the sender has shut down by then.
template <class Action>
void Sender::post(Action action) {
    core_->loop().post([alive = weak_from_this(), action = std::move(action)] {
        if (const auto self = alive.lock(); self && !self->shut_down_) {
            action(*self);
        }
    });
}

/// Has `add` put a send into the queue, if the circuit breaker allows. It gets the ticket.
template <class Add>
auto Sender::admitted(const Outgoing& message, const Add& add) {
    refuse_decimal_for_stream(message);
    core_->loop().start();
    const auto ticket = core_->retries().admit();
    if (!ticket) {
        ErrorValue::circuit_open().raise();
    }
    std::optional<SendQueue::Added> added;
    const ScopeExit return_ticket{[&] {
        if (!added) {
            core_->retries().record(*ticket, CircuitBreaker::Outcome::ignored);
        }
    }};
    added = add(*ticket);
    return std::optional{added};
}

} // namespace consoomer::detail
