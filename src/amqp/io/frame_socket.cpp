#include "frame_socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace consoomer::detail {

namespace {

/// How long a silent address holds up the others of its host, as where IPv6 is announced but not routed.
constexpr Duration address_patience = std::chrono::seconds{2};

std::string system_message(int error) {
    return std::generic_category().message(error);
}

} // namespace

FrameSocket::FrameSocket(EventLoop& loop, std::string host, const TlsOptions& tls, FrameSocketListener& listener)
    : loop_{&loop}, host_{std::move(host)}, tls_{&tls}, listener_{&listener}, address_timer_{loop} {}

void FrameSocket::open(std::uint16_t port) {
    lookup_.emplace(*loop_, host_, port, [this](std::vector<Address> addresses, const std::string& error) {
        const auto self = shared_from_this();
        if (addresses.empty()) {
            fail(ErrorValue::connection(stage_, "the name lookup failed (" + error + "); check the host name"));
            return;
        }
        stage_ = ConnectStage::tcp;
        addresses_ = std::move(addresses);
        std::reverse(addresses_.begin(), addresses_.end());
        try_next_address("");
    });
}

void FrameSocket::close() {
    listener_ = nullptr;
    reader_.stop();
    lookup_.reset();
    address_timer_.cancel();
    stream_.reset();
    watch_.reset();
}

void FrameSocket::try_next_address(std::string last_error) {
    watch_.reset();
    address_timer_.cancel();
    while (!addresses_.empty()) {
        const Address address = addresses_.back();
        addresses_.pop_back();
        // Close-on-exec, or a child process would keep our deliveries unacked after we die.
        socket_ = socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        const auto* target = reinterpret_cast<const sockaddr*>(&address.storage); // NOLINT(*-reinterpret-cast)
        if (socket_ < 0 || (connect(socket_, target, address.size) != 0 && errno != EINPROGRESS)) {
            last_error = system_message(errno);
            if (socket_ >= 0) {
                ::close(socket_);
            }
            continue;
        }
        watch_.emplace(*loop_, socket_, [this] { on_ready(true); }, [this] { on_ready(false); });
        watch_->await_writable();
        if (!addresses_.empty()) {
            address_timer_.set(deadline_after(address_patience),
                               [this] { shared_from_this()->try_next_address(system_message(ETIMEDOUT)); });
        }
        return;
    }
    fail(ErrorValue::connection(stage_, last_error + "; check the host and port, and that the broker runs"));
}

void FrameSocket::on_ready(bool readable) {
    const auto self = shared_from_this();
    if (stage_ == ConnectStage::tcp) {
        finish_connect();
    } else if (stage_ == ConnectStage::tls) {
        continue_handshake();
    } else {
        // TLS can need either direction for either operation.
        if (readable || tls_->enabled) {
            read();
        }
        if (write_pending_ && listener_ != nullptr && (!readable || tls_->enabled)) {
            write();
        }
    }
}

void FrameSocket::finish_connect() {
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(socket_, SOL_SOCKET, SO_ERROR, &error, &size) != 0 || error != 0) {
        try_next_address(system_message(error != 0 ? error : errno));
        return;
    }
    address_timer_.cancel();
    const int on = 1;
    setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(socket_, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    stream_ = tls_->enabled ? tls_stream(socket_, host_, *tls_) : plain_stream(socket_);
    stage_ = ConnectStage::tls;
    continue_handshake();
}

void FrameSocket::continue_handshake() {
    if (watch_ && proceed(stream_->handshake())) {
        stage_ = ConnectStage::login;
        last_received_ = Clock::now();
        watch_->await_readable();
        listener_->on_socket_open();
    }
}

void FrameSocket::read() {
    Transfer transfer;
    do {
        transfer = stream_->read(reader_.space());
        if (transfer.bytes == 0) {
            break;
        }
        last_received_ = Clock::now();
        std::optional<ErrorValue> broken;
        try {
            reader_.commit(transfer.bytes, *listener_);
        } catch (const ProtocolError& error) {
            broken = ErrorValue::connection(stage_, error.what());
        }
        if (listener_ != nullptr) {
            listener_->on_read_done();
        }
        if (broken) {
            fail(std::move(*broken));
        }
    } while (listener_ != nullptr && transfer.status == Transfer::Status::done && stream_->has_buffered());
    if (listener_ != nullptr && proceed(transfer) && watch_) {
        watch_->await_readable();
    }
}

FrameWriter& FrameSocket::output() {
    if (!std::exchange(write_pending_, true)) {
        Task task = [alive = weak_from_this()] {
            if (const auto self = alive.lock(); self && self->listener_ != nullptr) {
                self->write();
            }
        };
        if (loop_->is_gathering() || (tls_->enabled && !loop_->on_io_thread())) {
            loop_->post(std::move(task));
        } else {
            loop_->defer(std::move(task));
        }
    }
    return writer_;
}

void FrameSocket::write_last_words() {
    std::array<std::string_view, pieces_per_write> views;
    static_cast<void>(stream_->write(writer_.peek(views)));
}

void FrameSocket::write() {
    std::array<std::string_view, pieces_per_write> views;
    while (writer_.size() > 0) {
        const Transfer transfer = stream_->write(writer_.peek(views));
        if (transfer.status == Transfer::Status::failed) {
            read(); // the broker's reason for closing may still be unread
        }
        if (listener_ == nullptr || !proceed(transfer)) {
            return;
        }
        writer_.consume(transfer.bytes);
    }
    write_pending_ = false;
    listener_->on_drained();
}

bool FrameSocket::proceed(const Transfer& transfer) {
    if (transfer.status == Transfer::Status::failed) {
        fail(ErrorValue::connection(transfer.refused ? ConnectStage::tls : stage_, transfer.error, !transfer.refused));
    } else if (watch_ && transfer.status == Transfer::Status::wants_readable) {
        watch_->await_readable();
    } else if (watch_ && transfer.status == Transfer::Status::wants_writable) {
        watch_->await_writable();
    }
    return transfer.status == Transfer::Status::done;
}

void FrameSocket::fail(ErrorValue failure) {
    if (FrameSocketListener* listener = listener_) {
        close();
        listener->on_socket_failed(std::move(failure));
    }
}

} // namespace consoomer::detail
