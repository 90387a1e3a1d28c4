#pragma once

#include "amqp/io/channel.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/topology/declarer.hpp"
#include "amqp/topology/delay_declarer.hpp"
#include "pending_requests.hpp"
#include "send_queue.hpp"

#include <consoomer/detail/publish/confirm_window.hpp>

#include <deque>
#include <memory>
#include <optional>

namespace consoomer::detail {

/// Takes sends from the send queue and brings each to an outcome: it opens the publishing channel, writes in order, and
/// matches confirms and returns. publisher_recovery.cpp has what it does about failures. For use on the loop.
class Publisher final : ChannelListener, public LoopFailureListener {
public:
    Publisher(TransportCore& core, SendQueue& sends, PendingRequests& requests, const DelayPlan& delays);

    /// Does whatever can be done now.
    void pump();
    /// Ends the sends that their callers have withdrawn.
    void sweep();
    /// Fails what is left. Nothing happens afterwards.
    void shut_down();

private:
    enum class State { closed, opening, ready, shut_down };

    void open();
    void take_fresh(Clock::time_point now);
    void write_queued(Clock::time_point now);
    [[nodiscard]] bool may_write(Publish& publish, Clock::time_point now);
    [[nodiscard]] bool is_untried_decimal(const Outgoing& message);
    void write(std::shared_ptr<Publish> publish, Clock::time_point now);
    [[nodiscard]] bool encode(const Publish& publish);
    [[nodiscard]] bool needs_content_again(const Publish& publish) const;
    void listen_for_replies();
    [[nodiscard]] ReturnKey return_key(const Publish& publish) const;
    [[nodiscard]] auto return_keys() const {
        return [this](const std::shared_ptr<Publish>& publish) { return return_key(*publish); };
    }
    void on_returned(std::shared_ptr<Publish> publish);
    void on_blocked(const std::optional<std::string>& reason);

    // The claim check.
    void store_body(const Publish& publish);
    void on_body_stored(const BodyReference& reference, const std::optional<ErrorValue>& failure);
    void expire_store(Clock::time_point now);
    void on_reply(Inbound& reply);

    void on_channel_open() override;
    void on_notice(Method method) override;
    void on_message(Inbound& message) override;
    void on_read_done() override { pump(); }
    void on_drained() override { pump(); }

    // Recovery.
    void on_channel_lost(const ErrorValue& failure) override;
    void on_loop_failed(const ErrorValue& failure) override;
    void give_up_channel(const std::string& reason);
    void leave_doubtful_channel(Clock::time_point now);
    void forget_channel();
    void on_open_failed(const ErrorValue& failure);
    void on_delay_declared(const std::optional<ErrorValue>& failure);
    void on_refused(Publishes in_flight, bool culprit_known, const ErrorValue& failure);
    /// Counts one failed attempt against each of them, and one against the circuit breaker.
    void retry_or_fail(Publishes publishes, const ErrorValue& failure);
    /// Queues it again at its place in the order of sending.
    void requeue(std::shared_ptr<Publish> publish);
    void fail(std::shared_ptr<Publish> publish, const ErrorValue& failure);
    [[nodiscard]] ErrorValue explained(const Publish& publish, const ErrorValue& failure) const;
    [[nodiscard]] Publishes take_queued();
    void watch_deadlines(Clock::time_point oldest_written);
    void on_deadline();
    void expire_unconfirmed(Clock::time_point now);
    void expire_stalled(Clock::time_point now);
    [[nodiscard]] Clock::time_point stall_deadline(const Publish& publish) const;

    TransportCore* core_;
    SendQueue* sends_;
    PendingRequests* requests_;
    State state_ = State::closed;
    std::shared_ptr<Channel> channel_;
    std::optional<Declarer> declarer_;
    bool declared_ = false;
    DelayDeclarer delays_;
    /// The send that `delays_` is at work for.
    std::uint64_t delayed_id_ = 0;
    /// The send whose body is being stored.
    std::uint64_t storing_id_ = 0;
    Clock::time_point store_deadline_ = never;
    bool listening_for_replies_ = false;
    std::optional<std::string> blocked_;

    /// Not written yet, or to be written again. In order of id.
    std::deque<std::shared_ptr<Publish>> queued_;
    ConfirmWindow<std::shared_ptr<Publish>> window_;
    /// The one in the window must stay the only one.
    bool alone_in_flight_ = false;
    /// The channel has carried a publish that was nacked.
    bool nacked_one_ = false;
    Clock::time_point next_replacement_;
    /// Writing waits for the broker, the socket, or a send that must be alone.
    bool stalled_ = false;
    /// The last write beside others, or the last confirm that a stalled one waited for.
    Clock::time_point last_progress_;
    /// The routes on which this channel has had a decimal header confirmed.
    RecentNames<bool> takes_decimals_{1000};
    /// Whose outcome the send queue has yet to get.
    Publishes finished_;
    Publishes scratch_;
    Timer backoff_;
    Timer deadline_;
};

} // namespace consoomer::detail
