#pragma once

#include "amqp/protocol/error_value.hpp"
#include "amqp/protocol/frame_reader.hpp"
#include "amqp/protocol/frame_writer.hpp"
#include "event_loop.hpp"
#include "lookup.hpp"
#include "tcp_socket.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace consoomer::detail {

class FrameSocketListener : public FrameSink {
public:
    /// TCP and TLS are up.
    virtual void on_socket_open() = 0;
    /// All that one read brought has been passed on.
    virtual void on_read_done() = 0;
    /// The socket has taken everything.
    virtual void on_drained() = 0;
    virtual void on_socket_failed(ErrorValue failure) = 0;

protected:
    ~FrameSocketListener() = default;
};

/// Frames to and from one host, over one socket. For use on the loop. It has no deadlines: its owner closes it.
class FrameSocket : public std::enable_shared_from_this<FrameSocket> {
public:
    /// `tls` is null for plain TCP. `listener` must live until `close`.
    FrameSocket(EventLoop& loop, std::string host, std::shared_ptr<const TlsContext> tls,
                FrameSocketListener& listener);

    /// No callback runs before it returns.
    void open(std::uint16_t port);
    /// No callback runs afterwards. It may be called from one.
    void close();

    /// What is added to it is written before the loop's lock is released, all at once.
    FrameWriter& output();
    /// From a callback, before `close`: writes what the socket takes at once, whatever comes of it.
    void write_last_words();
    [[nodiscard]] std::size_t backlog() const noexcept { return writer_.size(); }

    /// `login` once TCP and TLS are up.
    [[nodiscard]] ConnectStage stage() const noexcept { return stage_; }
    [[nodiscard]] Clock::time_point last_received() const noexcept { return last_received_; }

private:
    void try_next_address(std::error_code last_error);
    void on_ready(bool readable);
    void on_connected(std::error_code error);
    [[nodiscard]] ByteStream& stream() { return tls_stream_ ? *tls_stream_ : *tcp_; }
    void continue_handshake();
    void read();
    void write();
    /// Waits for what the transfer needs, or fails. Whether it is done.
    bool proceed(const Transfer& transfer);
    void fail(ErrorValue failure);

    EventLoop* loop_;
    std::string host_;
    std::shared_ptr<const TlsContext> tls_;
    /// Null once closed.
    FrameSocketListener* listener_;
    ConnectStage stage_ = ConnectStage::lookup;
    std::optional<Lookup> lookup_;
    /// Not tried yet, last first.
    std::vector<std::string> addresses_;
    std::uint16_t port_ = 0;
    Timer address_timer_;
    std::optional<TcpSocket> tcp_;
    std::unique_ptr<ByteStream> tls_stream_;
    FrameReader reader_;
    FrameWriter writer_;
    /// A write is deferred, posted, or waiting for the socket.
    bool write_pending_ = false;
    Clock::time_point last_received_;
};

} // namespace consoomer::detail
