#pragma once

#include "amqp/io/transport_core.hpp"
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

    void send(Envelope envelope, const std::stop_token& stop);
    Confirmation send_async(Envelope envelope, const std::stop_token& stop);
    void flush(bool for_all_threads, const std::stop_token& stop);
    PendingReply request(Envelope envelope, Duration timeout, const std::stop_token& stop);
    void reply(const Envelope& request, Envelope response, const std::stop_token& stop);

    /// Ends every send by the deadline, and returns the failures that nobody has been told of.
    std::optional<ErrorValue> close(Clock::time_point deadline, const std::stop_token& stop);

    [[nodiscard]] SendQueue& sends() noexcept { return sends_; }

private:
    friend class consoomer::Confirmation;
    friend class consoomer::PendingReply;

    /// A caller that will wait anyway may as well do the writing itself.
    SendQueue::Added submit(const std::shared_ptr<Publish>& publish, bool caller_waits, const std::stop_token& stop);
    void refuse_decimal_for_stream(const Outgoing& message) const;
    void wake_publisher(bool at_once);
    void send_planned(Outgoing message, const std::stop_token& stop);
    /// Returns once it is queued on an open channel.
    void start(const std::shared_ptr<Publish>& publish, const std::stop_token& stop);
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
    std::atomic<std::uint64_t> request_count_{0};
    std::atomic<bool> pump_posted_{false};
    std::atomic<Clock::time_point> last_own_write_{};
};

} // namespace consoomer::detail
