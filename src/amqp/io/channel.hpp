#pragma once

#include "amqp/protocol/error_value.hpp"
#include "amqp/protocol/frame_reader.hpp"
#include "amqp/protocol/frame_writer.hpp"
#include "amqp/protocol/message_head.hpp"
#include "event_loop.hpp"

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace consoomer::detail {

class Connection; // NOLINT(*-virtual-class-destructor): it is final

class ChannelListener {
public:
    virtual void on_channel_open() = 0;
    /// It could not be opened, or has been closed by the broker, a lost connection or a call's deadline. Nothing
    /// follows, not even `on_read_done`.
    virtual void on_channel_lost(const ErrorValue& failure) = 0;
    /// What the broker says unasked: acks, nacks and cancels.
    virtual void on_notice(Method /*method*/) {}
    /// The listener may move from it.
    virtual void on_message(Inbound& /*message*/) {}
    /// After the notices and messages of one read, which is the time to wake other threads.
    virtual void on_read_done() {}
    /// The socket has taken everything that was written while the channel was `congested`.
    virtual void on_drained() {}
    /// See `FrameSink::keeps_unreadable`.
    [[nodiscard]] virtual bool keeps_unreadable() const { return false; }

protected:
    ~ChannelListener() = default;
};

struct ChannelSettings {
    /// The deadline of each call; zero for none.
    Duration rpc_timeout{0};
    /// Zero for no limit.
    std::size_t max_body_bytes = 0;
};

/// One AMQP channel, made by `Connection::open_channel`. For use on the loop.
class Channel : public std::enable_shared_from_this<Channel> {
public:
    using Reply = std::function<void(Method)>;

    Channel(Connection& connection, ChannelListener& listener, ChannelSettings settings);

    /// Sends a method that has no answer. This and the next three need an open channel.
    void cast(amqp_method_number_t id, void* fields);
    /// Sends a method. Either `reply` gets its answer or the channel is lost.
    void call(amqp_method_number_t id, void* fields, Reply reply);
    /// False, with nothing sent, if the properties do not fit a frame.
    bool publish(const MessageHead& head, const std::shared_ptr<const Content>& content);
    /// Whether enough waits for the socket already. If so, `on_drained` follows.
    [[nodiscard]] bool congested();
    /// For an open channel.
    [[nodiscard]] int broker_major_version() const;

    /// In any state. The listener and the replies hear no more. `closed` runs, perhaps at once, when the broker has
    /// dealt with everything sent before, or cannot be expected to.
    void close(Task closed = {}) noexcept;
    /// The same, but the broker is not asked before `time`.
    void close_at(Clock::time_point time, Task closed);

    /// For an overdue answer on an open channel. If nothing at all has come since `time`, the connection is taken for
    /// dead without waiting for the heartbeats to say so, and its channels are lost with `failure`.
    bool drop_connection_if_silent_since(Clock::time_point time, const ErrorValue& failure);

private:
    friend class Connection;

    enum class State { waiting, open, closing, closed };

    struct Call {
        amqp_method_number_t reply_id;
        Clock::time_point sent;
        Reply reply;
    };

    void start(std::uint16_t number);
    void receive(Method method);
    void lose(const ErrorValue& failure);
    void abandon(const ErrorValue& failure);
    void finish();
    void watch_oldest_call();
    void on_call_overdue();

    Connection* connection_;
    ChannelListener* listener_;
    ChannelSettings settings_;
    State state_ = State::waiting;
    std::uint16_t number_ = 0;
    std::deque<Call> calls_;
    Timer deadline_;
    Task on_closed_;
    /// It has heard something in the current read.
    bool touched_ = false;
    bool awaits_drain_ = false;
};

} // namespace consoomer::detail
