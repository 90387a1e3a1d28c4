#pragma once

#include "connection.hpp"
#include "event_loop.hpp"

#include <consoomer/options.hpp>

#include <memory>
#include <stop_token>

namespace consoomer::detail {

/// An I/O thread and a connection for each direction, used by one transport or shared by `persistent` ones.
/// There are two connections because the broker stops reading one that publishes during an alarm, acks included.
class Session {
public:
    /// Each call needs one `leave`. It starts nothing.
    static std::shared_ptr<Session> join(const Options& options, const Log& log);

    /// From off the loop. The last to leave closes the connections, by the deadline, and ends the thread.
    void leave(Clock::time_point deadline, const std::stop_token& stop);

    Session(const Options& options, const Log& log);

    [[nodiscard]] EventLoop& loop() noexcept { return loop_; }
    [[nodiscard]] Connection& connection(Direction direction) noexcept {
        return direction == Direction::publishing ? publishing_ : consuming_;
    }

private:
    [[nodiscard]] bool suits(const Options& options) const;

    ConnectionOptions options_;
    TlsOptions tls_;
    /// Under the lock of the shared sessions, if it is one.
    std::size_t users_ = 1;
    std::shared_ptr<SecretsReader> secrets_ = std::make_shared<SecretsReader>(options_, tls_);
    EventLoop loop_;
    Connection publishing_;
    Connection consuming_;
};

} // namespace consoomer::detail
