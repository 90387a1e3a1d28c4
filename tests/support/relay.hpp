#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

class RelayLoop;

enum class Direction { to_broker, to_client, both };

/// An AMQP method that passed a relay.
struct RelayedMethod {
    /// Counts the relay's connections from 0.
    std::size_t connection = 0;
    Direction direction = Direction::to_broker;
    std::uint16_t channel = 0;
    /// As the specification spells it: "basic.ack", "queue.declare-ok".
    std::string name{};
    /// The bytes after the class and method numbers.
    std::string arguments{};

    /// For basic.ack, basic.nack and basic.reject.
    [[nodiscard]] std::uint64_t delivery_tag() const;
    /// For basic.ack and basic.nack.
    [[nodiscard]] bool multiple() const;
};

/// A TCP relay on 127.0.0.1 that makes network faults, on a thread of its own. It passes any protocol, TLS and
/// PostgreSQL's too, and sees frames in plain AMQP. Thread-safe; a call has taken effect when it returns.
class Relay {
public:
    explicit Relay(std::uint16_t target_port);
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;
    ~Relay();

    [[nodiscard]] std::uint16_t port() const;
    [[nodiscard]] std::string dsn(std::string_view exchange, std::string_view query = {}) const;

    /// Closes the open connections on both sides. New ones pass.
    void cut();
    /// Like `cut()`, with a TCP reset.
    void reset();

    /// Until `resume()`, holds back the bytes of open and new connections, so that writes soon block. None are lost.
    void stall(Direction direction = Direction::both);
    /// Until `resume()`, swallows the bytes of open and new connections, and hides that either side has closed.
    void go_silent(Direction direction = Direction::both);
    /// Swallows the bytes of the open connections for good, as a firewall that forgot them does. New ones pass.
    void silence_open_connections();
    /// Until `resume()`, refuses new connections. Open ones go on.
    void refuse();
    /// Ends a stall, silence or refusal. Connections that `go_silent()` took bytes from are reset.
    void resume();

    /// Each of these arms one cut, of the connection that carries the last frame or byte, counted from now over all
    /// connections. That frame or byte still arrives. The protocol header counts as a frame, and heartbeats do not.
    void cut_after_frames(Direction direction, std::size_t count);
    void cut_after_bytes(Direction direction, std::size_t count);
    /// Arms one cut in place of the next method of that name, which does not arrive.
    void cut_before(std::string_view method_name);
    /// Arms one `stall()`, which begins with the next method of that name.
    void stall_before(std::string_view method_name);
    /// Whether the last cut or stall that was armed has happened.
    [[nodiscard]] bool has_cut() const;
    void disarm();

    /// Writes a whole frame to the client of the latest connection, past any stall, as if the broker had sent it on
    /// the channel of that number.
    void inject(std::uint8_t type, std::uint16_t number, std::string_view payload);

    /// All that were accepted so far.
    [[nodiscard]] std::size_t connections() const;
    [[nodiscard]] std::size_t open_connections() const;
    [[nodiscard]] std::size_t bytes(Direction direction) const;
    /// As `cut_after_frames()` counts them.
    [[nodiscard]] std::size_t frames(Direction direction) const;
    [[nodiscard]] std::size_t heartbeats(Direction direction) const;

    /// The methods that passed, in order; all of them if `name` is empty. Only the first 200,000 are kept.
    [[nodiscard]] std::vector<RelayedMethod> methods(std::string_view name = {},
                                                     Direction direction = Direction::both) const;
    [[nodiscard]] std::size_t count(std::string_view name, Direction direction = Direction::both) const;

private:
    std::unique_ptr<RelayLoop> loop_;
};

} // namespace consoomer::testing
