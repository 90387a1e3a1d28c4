#pragma once

#include "scene.hpp"

#include <atomic>
#include <future>
#include <stop_token>

namespace consoomer::testing {

/// Runs a task on another thread, until `finish()` or the destructor stops it.
class Background {
public:
    explicit Background(std::function<void(const std::stop_token&)> task);
    Background(const Background&) = delete;
    Background& operator=(const Background&) = delete;
    ~Background();

    [[nodiscard]] bool ended() const;
    /// Throws what the task threw.
    void finish();

private:
    std::stop_source stop_;
    std::future<void> result_;
};

/// `consume()` in the background.
class Consuming {
public:
    explicit Consuming(Transport& transport, std::function<void(const Envelope&)> handler = {});

    /// Whether that body gets handled before `consume()` ends or patience does.
    [[nodiscard]] bool handles(const std::string& body) const;

    /// Those for which the handler has returned.
    Journal<std::string> bodies;
    Background task;
};

/// Pipelined sends of numbered messages in the background, up to 1000 a second. A permanent error ends them.
class Sending {
public:
    explicit Sending(Transport& transport, std::size_t first_number = 0);

    /// The number that the next message gets.
    std::atomic<std::size_t> next;
    Journal<std::string> confirmed;
    /// Failed, but may have arrived.
    Journal<std::string> unknown;
    /// Failed, with the promise that they did not arrive.
    Journal<std::string> refused;
    Background task;

private:
    void send_burst(Transport& transport);
    void record(const std::string& body, const std::optional<Error>& failure);
};

} // namespace consoomer::testing
