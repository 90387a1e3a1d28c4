#pragma once

#include "support/catch.hpp"
#include "support/recording_log.hpp"
#include "support/wait.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <future>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace consoomer::testing {

using namespace messenger;

struct Ping {
    int id = 0;
    std::string text{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ping, id, text)

inline constexpr const char* ping_class = R"(App\Message\Ping)";

inline std::string stamp_header(const std::string& name) {
    return R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\)" + name;
}

inline nlohmann::json stamps_of(const Envelope& envelope, const std::string& name) {
    return nlohmann::json::parse(envelope.headers().text(stamp_header(name)).value_or("[]"));
}

inline Envelope raw_ping(std::string body = R"({"id":1,"text":""})", Headers headers = {}) {
    headers.set("type", ping_class);
    return Envelope{std::move(body), std::move(headers)};
}

inline RetryStrategy retries(std::size_t count, std::chrono::milliseconds delay = 1s) {
    return {.max_retries = count, .delay = delay, .jitter = 0};
}

/// "async", then "failed", then "dead".
inline Config memory_config(const RetryStrategy& strategy = retries(2)) {
    return {.transports =
                {{.name = "async", .dsn = "in-memory://", .retry_strategy = strategy},
                 {.name = "other", .dsn = "in-memory://"},
                 {.name = "failed", .dsn = "in-memory://", .retry_strategy = retries(1), .failure_transport = "dead"},
                 {.name = "dead", .dsn = "in-memory://", .retry_strategy = retries(0)},
                 {.name = "sync", .dsn = "sync://"}},
            .failure_transport = "failed"};
}

/// A bus with a log of its own, on which `Ping` goes to "async".
struct Rig {
    explicit Rig(Config config = memory_config(), TransportFactory sql = {})
        : bus{logged(std::move(config)), std::move(sql)} {
        bus.declare<Ping>(ping_class).route_to("async");
    }

    [[nodiscard]] std::vector<Envelope> waiting(const char* transport, const char* suffix = "") const {
        return bus.in_memory(transport).waiting(suffix);
    }

    /// Until nothing is ready or delayed.
    void work_off(Worker& worker) const {
        do {
            worker.drain();
        } while (bus.clock().advance_to_next());
    }

    RecordingLog log;
    Bus bus;

private:
    [[nodiscard]] Config logged(Config config) const {
        config.logger = log.logger();
        return config;
    }
};

[[noreturn]] inline void always_fail(const Ping& /*ping*/) {
    throw std::runtime_error{"no luck"};
}

/// Runs a worker on another thread while it lives.
class Running {
public:
    explicit Running(Worker& worker)
        : result_{std::async(std::launch::async, [&worker, token = stop_.get_token()] { return worker.run(token); })} {}
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { stop_.request_stop(); }

    RunResult wait() {
        REQUIRE(result_.wait_for(patience) == std::future_status::ready);
        return result_.get();
    }

    RunResult stop() {
        stop_.request_stop();
        return wait();
    }

private:
    std::stop_source stop_;
    std::future<RunResult> result_;
};

} // namespace consoomer::testing
