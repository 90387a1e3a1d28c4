#pragma once

#include "frame_scanner.hpp"
#include "relay.hpp"
#include "socket.hpp"

#include <array>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace consoomer::testing {

constexpr bool covers(Direction wanted, Direction direction) {
    return wanted == Direction::both || wanted == direction;
}

/// What a `Relay` does on its thread. The public fields may be touched only inside `call()`.
class RelayLoop {
public:
    /// One direction of a connection.
    struct Lane {
        Direction direction = Direction::to_broker;
        /// Read, but not yet a whole frame.
        std::string partial{};
        /// Let through, but not yet written.
        std::string pending{};
        bool source_closed = false;
    };

    struct Link {
        std::size_t number = 0;
        Socket client{};
        Socket broker{};
        std::array<Lane, 2> lanes{Lane{.direction = Direction::to_broker}, Lane{.direction = Direction::to_client}};
        std::optional<bool> speaks_amqp{};
        bool lost_bytes = false;
        bool forgotten = false;
        /// It closes once its pending bytes are written.
        bool being_cut = false;
    };

    struct Trap {
        Direction direction = Direction::both;
        std::optional<std::size_t> frames{};
        std::optional<std::size_t> bytes{};
        std::string method{};
        /// The method is held back, and the connection is not cut.
        bool stalls = false;
    };

    struct Traffic {
        std::size_t bytes = 0;
        std::size_t frames = 0;
        std::size_t heartbeats = 0;
    };

    explicit RelayLoop(std::uint16_t target_port);
    RelayLoop(const RelayLoop&) = delete;
    RelayLoop& operator=(const RelayLoop&) = delete;
    ~RelayLoop();

    [[nodiscard]] std::uint16_t port() const { return reserved_.port(); }

    /// Runs `action` on the relay's thread and waits for it. A socket closed elsewhere would stay open during poll().
    void call(const std::function<void()>& action);

    static void reset_on_close(const Link& link);

    Socket listener;
    std::list<Link> links;
    std::optional<Direction> stalled;
    std::optional<Direction> silent;
    std::optional<Trap> trap;
    bool trap_sprung = false;
    std::size_t accepted = 0;
    std::array<Traffic, 2> traffic{};
    std::vector<RelayedMethod> methods;

private:
    void run();
    void wait_for_work();
    void accept();
    [[nodiscard]] bool is_stalled(const Lane& lane) const;
    [[nodiscard]] bool is_silent(const Link& link, const Lane& lane) const;
    [[nodiscard]] bool wants_input(const Link& link, const Lane& lane) const;
    [[nodiscard]] bool finished(const Link& link) const;
    void read(Link& link, Lane& lane);
    void let_through(Link& link, Lane& lane, const Piece& piece, std::string_view bytes);
    void write(Link& link, Lane& lane);

    std::uint16_t target_port_;
    Socket reserved_;
    /// The two ends of a connection on which a caller wakes the thread.
    Socket wake_up_;
    Socket woken_;
    std::mutex one_caller_;
    std::mutex mutex_;
    std::condition_variable done_;
    const std::function<void()>* action_ = nullptr;
    bool stopping_ = false;
    std::thread thread_;
};

} // namespace consoomer::testing
