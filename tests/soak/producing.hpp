#pragma once

#include "ledger.hpp"

#include <consoomer/consoomer.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace soak {

using namespace std::chrono_literals;

inline constexpr std::uint64_t delay_every = 50;
inline constexpr std::array delays{300ms, 1000ms, 3000ms};
inline constexpr auto tick = 20ms;

struct Message {
    std::uint64_t number = 0;
    std::chrono::milliseconds delay{0};
    /// Counted from before the first attempt, since any attempt may be the one that arrives.
    std::int64_t due = 0;

    /// A worker takes only messages that have a type.
    [[nodiscard]] consoomer::Envelope envelope() const {
        return consoomer::Envelope{body_of(number), {{"type", "soak"}}}.with(consoomer::DelayStamp{delay});
    }
};

/// The messages of one tick.
inline std::size_t burst(std::int64_t rate) {
    return static_cast<std::size_t>(std::max<std::int64_t>(1, rate * tick / 1s));
}

inline Message make_message(std::uint64_t number) {
    if (number % delay_every != 0) {
        return {.number = number};
    }
    const auto delay = delays.at(number / delay_every % delays.size());
    return {.number = number, .delay = delay, .due = now() + consoomer::Duration{delay}.count()};
}

/// Every fault of the soak passes, so an error that calls itself permanent is wrong and ends the program.
inline void tolerate(const consoomer::Error& error, std::string& last_error) {
    if (!error.retryable()) {
        throw std::runtime_error{fmt::format("a permanent error: {}", error.what())};
    }
    if (std::exchange(last_error, error.what()) != error.what()) {
        fmt::print(stderr, "will send again: {}\n", error.what());
    }
}

} // namespace soak
