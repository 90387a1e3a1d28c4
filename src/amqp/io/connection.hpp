#pragma once

#include "amqp/protocol/handshake.hpp"
#include "authenticator.hpp"
#include "channel.hpp"
#include "event_loop.hpp"
#include "frame_socket.hpp"

#include <consoomer/options.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace consoomer::detail {

/// `unreachable` is an attempt to connect that has failed in a way that can pass, and `refused` one of
/// `connect_ahead` that has failed in another way.
enum class ConnectionChange { connected, lost, unreachable, refused, blocked, unblocked };

class ConnectionObserver {
public:
    /// It must not open or close anything.
    virtual void on_connection_change(ConnectionChange change, const ConnectionEvent& event) = 0;

protected:
    ~ConnectionObserver() = default;
};

/// One AMQP connection, opened whenever a channel needs it: hosts in turn, login, heartbeats and the routing of frames
/// to channels. It never retries by itself. For use on the loop.
class Connection final : FrameSocketListener, public LoopFailureListener {
public:
    /// The options and the reader must outlive it.
    Connection(EventLoop& loop, Direction direction, const ConnectionOptions& options, const TlsOptions& tls,
               SecretsReader& secrets);

    /// Connects if need be. The listener hears of the outcome later, never within this call.
    [[nodiscard]] std::shared_ptr<Channel> open_channel(ChannelListener& listener, ChannelSettings settings);

    /// Connects, if it is closed, though no channel needs it yet.
    void connect_ahead();

    /// A new observer is told the present state.
    void add_observer(ConnectionObserver& observer);
    void remove_observer(ConnectionObserver& observer);

    /// Says goodbye if the broker can be expected to answer; `closed` runs when it has, perhaps at once.
    void close(Task closed);
    /// Ends it now, and loses its channels with `failure`.
    void drop(const ErrorValue& failure);
    /// Like `drop`, but the channels' listeners do not hear of it, since they may be gone.
    void on_loop_failed(const ErrorValue& failure) override;

    [[nodiscard]] EventLoop& loop() const noexcept { return *loop_; }
    /// The broker's reason, while it does not read from this connection.
    [[nodiscard]] const std::optional<std::string>& blocked() const noexcept { return blocked_; }

private:
    friend class Channel;

    enum class State { closed, connecting, open, closing };

    void connect();
    void dial(Clock::time_point deadline);
    void on_host_failed(const ErrorValue& failure);
    void on_login_refused(const ErrorValue& refusal);
    void on_logged_in();
    void start_channel(const std::shared_ptr<Channel>& channel);
    void remove(const Channel& channel);
    void on_connection_method(Method method);
    [[nodiscard]] bool drop_if_token_is_refused(int reply_code, std::string_view text);
    void beat();
    void tell(ConnectionChange change, const std::string& reason);
    [[nodiscard]] ConnectionEvent event(const std::string& reason) const;
    [[nodiscard]] std::string address() const;
    [[nodiscard]] Channel* hearing(std::uint16_t number);
    [[nodiscard]] bool is_silent_since(Clock::time_point time) const;
    [[nodiscard]] FrameWriter& output() { return socket_->output(); }
    [[nodiscard]] std::size_t backlog() const { return socket_->backlog(); }

    void on_socket_open() override;
    void on_method(std::uint16_t channel, Method method) override;
    void on_message(std::uint16_t channel, Inbound& message) override;
    [[nodiscard]] std::uint64_t body_limit(std::uint16_t channel) const override;
    [[nodiscard]] bool keeps_unreadable(std::uint16_t channel) const override;
    void on_read_done() override;
    void on_drained() override;
    void on_socket_failed(ErrorValue failure) override;

    EventLoop* loop_;
    Direction direction_;
    const ConnectionOptions* options_;
    const TlsOptions* tls_;
    Authenticator authenticator_;
    State state_ = State::closed;
    /// The present attempt was begun by `connect_ahead`.
    bool ahead_ = false;
    /// The present attempt has asked for the credentials a second time.
    bool asked_again_ = false;
    std::shared_ptr<FrameSocket> socket_;
    std::optional<Handshake> handshake_;
    /// The connect deadline, then the heartbeat.
    Timer timer_;
    std::optional<std::size_t> host_;
    /// Of the hosts tried in this attempt.
    std::vector<ErrorValue> host_failures_;
    std::optional<std::string> blocked_;
    Task on_closed_;
    std::vector<std::shared_ptr<Channel>> waiting_;
    /// By number; null where one is free.
    std::vector<std::shared_ptr<Channel>> channels_;
    std::vector<std::shared_ptr<Channel>> touched_;
    bool awaits_drain_ = false;
    std::size_t drains_ = 0;
    std::vector<ConnectionObserver*> observers_;
};

} // namespace consoomer::detail
