#include "frame_socket.hpp"

#include <algorithm>
#include <array>

namespace consoomer::detail {

namespace {

/// How long a silent address holds up the others of its host, as where IPv6 is announced but not routed.
constexpr Duration address_patience = std::chrono::seconds{2};

} // namespace

FrameSocket::FrameSocket(EventLoop& loop, std::string host, std::shared_ptr<const TlsContext> tls,
                         FrameSocketListener& listener)
    : loop_{&loop}, host_{std::move(host)}, tls_{std::move(tls)}, listener_{&listener}, address_timer_{loop} {}

void FrameSocket::open(std::uint16_t port) {
    port_ = port;
    lookup_.emplace(*loop_, host_, [this](std::vector<std::string> addresses, const std::string& error) {
        const auto self = shared_from_this();
        if (addresses.empty()) {
            fail(ErrorValue::connection(stage_, "the name lookup failed (" + error + "); check the host name"));
            return;
        }
        stage_ = ConnectStage::tcp;
        addresses_ = std::move(addresses);
        std::reverse(addresses_.begin(), addresses_.end());
        try_next_address({});
    });
}

void FrameSocket::close() {
    listener_ = nullptr;
    reader_.stop();
    lookup_.reset();
    address_timer_.cancel();
    tls_stream_.reset();
    tcp_.reset();
}

void FrameSocket::try_next_address(std::error_code last_error) {
    address_timer_.cancel();
    if (addresses_.empty()) {
        fail(ErrorValue::connection(stage_,
                                    last_error.message() + "; check the host and port, and that the broker runs"));
        return;
    }
    tcp_.emplace(*loop_, [this] { on_ready(true); }, [this] { on_ready(false); });
    tcp_->connect(addresses_.back(), port_, [this](std::error_code error) { shared_from_this()->on_connected(error); });
    addresses_.pop_back();
    if (!addresses_.empty()) {
        address_timer_.set(deadline_after(address_patience),
                           [this] { shared_from_this()->try_next_address(make_error_code(std::errc::timed_out)); });
    }
}

void FrameSocket::on_ready(bool readable) {
    const auto self = shared_from_this();
    if (stage_ == ConnectStage::tls) {
        continue_handshake();
    } else {
        // TLS can need either direction for either operation.
        if (readable || tls_) {
            read();
        }
        if (write_pending_ && listener_ != nullptr && (!readable || tls_)) {
            write();
        }
    }
}

void FrameSocket::on_connected(std::error_code error) {
    if (error) {
        try_next_address(error);
        return;
    }
    address_timer_.cancel();
    if (tls_) {
        tls_stream_ = tls_stream(tcp_->descriptor(), host_, *tls_);
    }
    stage_ = ConnectStage::tls;
    continue_handshake();
}

void FrameSocket::continue_handshake() {
    if (tcp_ && proceed(stream().handshake())) {
        stage_ = ConnectStage::login;
        last_received_ = Clock::now();
        tcp_->await_readable();
        listener_->on_socket_open();
    }
}

void FrameSocket::read() {
    Transfer transfer;
    do {
        transfer = stream().read(reader_.space());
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
    } while (listener_ != nullptr && transfer.status == Transfer::Status::done && stream().has_buffered());
    if (listener_ != nullptr && proceed(transfer) && tcp_) {
        tcp_->await_readable();
    }
}

FrameWriter& FrameSocket::output() {
    if (!std::exchange(write_pending_, true)) {
        Task task = [alive = weak_from_this()] {
            if (const auto self = alive.lock(); self && self->listener_ != nullptr) {
                self->write();
            }
        };
        if (loop_->is_gathering() || (tls_ && !loop_->on_io_thread())) {
            loop_->post(std::move(task));
        } else {
            loop_->defer(std::move(task));
        }
    }
    return writer_;
}

void FrameSocket::write_last_words() {
    std::array<std::string_view, pieces_per_write> views;
    static_cast<void>(stream().write(writer_.peek(views)));
}

void FrameSocket::write() {
    std::array<std::string_view, pieces_per_write> views;
    while (writer_.size() > 0) {
        const Transfer transfer = stream().write(writer_.peek(views));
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
    } else if (tcp_ && transfer.status == Transfer::Status::wants_readable) {
        tcp_->await_readable();
    } else if (tcp_ && transfer.status == Transfer::Status::wants_writable) {
        tcp_->await_writable();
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
