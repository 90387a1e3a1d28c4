#pragma once

#include "byte_stream.hpp"
#include "event_loop.hpp"

#include <cstdint>
#include <system_error>

namespace consoomer::detail {

/// A socket that never blocks, and says when it is ready. For use on the loop; no callback runs once it is destroyed.
class TcpSocket final : public ByteStream {
public:
    TcpSocket(EventLoop& loop, Task readable, Task writable);
    ~TcpSocket() override;

    /// To a numeric address. `done` follows, never within this call.
    void connect(const std::string& address, std::uint16_t port, std::function<void(std::error_code)> done);
    [[nodiscard]] int descriptor() const;

    /// Each asks for one call.
    void await_readable();
    void await_writable();

    Transfer handshake() override { return {}; }
    Transfer read(std::span<char> space) override;
    Transfer write(std::span<const std::string_view> pieces) override;
    [[nodiscard]] bool has_buffered() const override { return false; }

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace consoomer::detail
