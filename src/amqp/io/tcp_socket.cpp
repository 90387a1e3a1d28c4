#include "tcp_socket.hpp"

#include "event_loop_impl.hpp"
#include "platform/network.hpp"

#include <asio/ip/tcp.hpp>

#include <algorithm>
#include <array>

namespace consoomer::detail {

struct TcpSocket::State : std::enable_shared_from_this<State> {
    using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

    struct Side {
        Task ready;
        bool awaited = false;
    };

    State(EventLoop::Impl& owner, Task readable, Task writable)
        : loop{&owner}, socket{owner.context}, reading{std::move(readable)}, writing{std::move(writable)} {}

    template <class Function>
    auto on_loop(Function function) {
        return [self = shared_from_this(), function = std::move(function)](const asio::error_code& error) {
            self->loop->lock_and_perform([&] {
                if (!self->destroyed) {
                    function(error);
                }
            });
        };
    }

    void await(Side& side, Socket::wait_type type) {
        if (!std::exchange(side.awaited, true)) {
            socket.async_wait(type, on_loop([&side](const asio::error_code&) {
                                  side.awaited = false;
                                  side.ready();
                              }));
        }
    }

    /// After a connect, Asio's epoll reactor goes on asking for room to write, and so ends each wait for input at once
    /// and has to wait again. A socket that it sees anew is watched for input alone.
    void forget_connect([[maybe_unused]] const asio::ip::tcp& protocol) {
#ifdef ASIO_HAS_EPOLL
        const int descriptor = socket.release();
        asio::error_code error;
        static_cast<void>(socket.assign(protocol, descriptor, error));
        if (error) {
            platform::close_socket(descriptor);
            throw asio::system_error{error};
        }
        socket.non_blocking(true);
#endif
    }

    static Transfer outcome(std::size_t bytes, const asio::error_code& error, Transfer::Status if_busy) {
        if (!error) {
            return {.bytes = bytes};
        }
        if (error == asio::error::would_block || error == asio::error::interrupted) {
            return {.status = if_busy};
        }
        return {.status = Transfer::Status::failed,
                .error = error == asio::error::eof ? "the peer closed the connection" : error.message()};
    }

    EventLoop::Impl* loop;
    Socket socket;
    Side reading;
    Side writing;
    bool destroyed = false;
};

TcpSocket::TcpSocket(EventLoop& loop, Task readable, Task writable)
    : state_{std::make_shared<State>(*loop.impl_, std::move(readable), std::move(writable))} {}

TcpSocket::~TcpSocket() {
    state_->destroyed = true;
    asio::error_code ignored;
    static_cast<void>(state_->socket.close(ignored));
}

void TcpSocket::connect(const std::string& address, std::uint16_t port, std::function<void(std::error_code)> done) {
    const asio::ip::tcp::endpoint target{asio::ip::make_address(address), port};
    auto finish = state_->on_loop([state = state_.get(), target, done = std::move(done)](std::error_code error) {
        if (!error) {
            state->forget_connect(target.protocol());
        }
        done(error);
    });
    std::error_code error;
    const int opened = platform::open_tcp_socket(target.protocol().family(), error);
    if (error) {
        asio::post(state_->loop->context, [finish = std::move(finish), error] { finish(error); });
        return;
    }
    State::Socket& socket = state_->socket;
    socket.assign(target.protocol(), static_cast<asio::detail::socket_type>(opened));
    socket.non_blocking(true);
    socket.set_option(asio::ip::tcp::no_delay{true});
    socket.set_option(asio::socket_base::keep_alive{true});
    socket.async_connect(target, std::move(finish));
}

int TcpSocket::descriptor() const {
    return static_cast<int>(state_->socket.native_handle());
}

void TcpSocket::await_readable() {
    state_->await(state_->reading, State::Socket::wait_read);
}

void TcpSocket::await_writable() {
    state_->await(state_->writing, State::Socket::wait_write);
}

Transfer TcpSocket::read(std::span<char> space) {
    asio::error_code error;
    const std::size_t bytes = state_->socket.read_some(asio::buffer(space.data(), space.size()), error);
    return State::outcome(bytes, error, Transfer::Status::wants_readable);
}

Transfer TcpSocket::write(std::span<const std::string_view> pieces) {
    std::array<asio::const_buffer, pieces_per_write> buffers;
    std::transform(pieces.begin(), pieces.end(), buffers.begin(),
                   [](std::string_view piece) { return asio::const_buffer{piece.data(), piece.size()}; });
    asio::error_code error;
    const std::size_t bytes = state_->socket.write_some(std::span{buffers.data(), pieces.size()}, error);
    return State::outcome(bytes, error, Transfer::Status::wants_writable);
}

} // namespace consoomer::detail
