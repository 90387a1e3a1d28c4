#pragma once

#include "amqp/io/transport_core.hpp"
#include "delivery_buffer.hpp"
#include "pending_gets.hpp"
#include "subscriber.hpp"

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

namespace consoomer::detail {

/// The consuming half of a transport, as calling threads see it. transport.hpp has the contracts.
class Receiver : public std::enable_shared_from_this<Receiver> {
public:
    explicit Receiver(const std::shared_ptr<TransportCore>& core);

    /// Appends up to `most` envelopes. False if the call was interrupted. With `paced`, it makes one attempt to start
    /// consuming, after a pause if the last one failed; without, as many as the retry options say.
    bool take(std::vector<Envelope>& batch, std::size_t most, DeliveryBuffer::TakeCall& call, bool paced,
              const std::stop_token& stop);
    std::optional<Envelope> poll();
    void keep_unreadable();

    // These never wait. If one throws, no callback comes.
    DeliveryBuffer::Taken take_now(std::vector<Envelope>& batch, std::size_t most, DeliveryBuffer::TakeCall& call);
    /// Whether it took any. It leaves a store's failure to the `begin_get` that follows.
    [[nodiscard]] bool take_if_ready(std::vector<Envelope>& batch, std::size_t most, DeliveryBuffer::TakeCall& call);
    /// It calls back at once if messages are at hand. It fills in when the request's call began.
    Canceller begin_get(GetRequest& request, Callback done);
    /// For what that call took and the program never saw. The next call gets it.
    void put_back(std::vector<Envelope>& batch);
    void notify_when_message(Completion notice);
    /// `done` is called when the broker has what was given back, or after `limit`. With `leaving_consume_loop`, this is
    /// `leave_consume_loop`.
    Canceller begin_stop(bool leaving_consume_loop, Duration limit, Callback done);
    void require_queues() const;

    bool settle(const Envelope& envelope, Verdict verdict);
    /// Rejects it with a log line. False if it can no longer be settled.
    bool reject_because(const Envelope& envelope, const Error& reason);
    /// Requeues it after a pause, with a log line that starts with `why`.
    void hold(AmqpDelivery& delivery, const std::string& why, bool is_error);
    /// For a delivery whose last envelope has gone.
    void dropped(AmqpDelivery& delivery) noexcept;

    /// It completes when the broker has what was given back.
    Waiter stop_consuming();
    /// It completes when the broker has the last acks.
    Waiter close();

    /// For running `consume()` calls. The last to leave stops the consumers.
    void enter_consume_loop();
    std::optional<Waiter> leave_consume_loop();

    [[nodiscard]] DeliveryBuffer& buffer() noexcept { return buffer_; }

private:
    class StopCall;

    Receiver(std::shared_ptr<TransportCore> core, const std::vector<QueueOptions>& queues);

    bool start_consuming(const DeliveryBuffer::TakeCall& call, bool paced, const std::stop_token& stop);
    void prepare(bool paced, const std::stop_token& stop);
    /// On the loop. False, with `stopped` dropped, if other calls remain.
    bool stop_if_last(Task stopped);
    void claim(const Envelope& envelope);
    template <class Action>
    Task on_subscriber(Action action);

    std::shared_ptr<TransportCore> core_;
    bool has_queues_;
    DeliveryBuffer buffer_;
    Subscriber subscriber_;
    PendingGets gets_;
    std::size_t consume_loops_ = 0;
    std::mutex consume_loops_mutex_;
};

} // namespace consoomer::detail
