#pragma once

#include <consoomer/field.hpp>
#include <consoomer/options.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <variant>

namespace consoomer::detail {

/// Where to go on reading a stream. The broker keeps no position for an AMQP consumer.
class StreamCursor {
public:
    explicit StreamCursor(StreamOffset start) : start_{start} {}

    /// The `x-stream-offset` of the next consumer.
    [[nodiscard]] Field position() const {
        if (next_) {
            return static_cast<std::int64_t>(*next_);
        }
        if (const auto* named = std::get_if<StreamPosition>(&start_)) {
            if (*named == StreamPosition::first) {
                return "first";
            }
            return *named == StreamPosition::last ? "last" : "next";
        }
        if (const auto* age = std::get_if<std::chrono::seconds>(&start_)) {
            return std::to_string(age->count()) + "s";
        }
        if (const auto* time = std::get_if<Timestamp>(&start_)) {
            return *time;
        }
        return static_cast<std::int64_t>(std::get<std::uint64_t>(start_));
    }

    /// Pins a start that is relative to the present. If the connection is lost before anything arrives, starting at
    /// `next` again would skip what was sent meanwhile.
    void subscribed(Timestamp now) {
        if (const auto* age = std::get_if<std::chrono::seconds>(&start_)) {
            start_ = Timestamp{now.seconds - std::min(now.seconds, static_cast<std::uint64_t>(age->count()))};
        } else if (const auto* named = std::get_if<StreamPosition>(&start_); named && *named != StreamPosition::first) {
            start_ = now;
        }
    }

    void delivered(std::uint64_t offset) {
        unsettled_.insert(offset);
        next_ = offset + 1;
    }

    void settled(std::uint64_t offset) { unsettled_.erase(offset); }

    /// For a delivery that the program will not see unless it is read again.
    void given_back(std::uint64_t offset) {
        unsettled_.erase(offset);
        next_ = std::min(next_.value_or(offset), offset);
    }

    /// For a lost channel: go on from the first unsettled delivery.
    void rewind() {
        if (!unsettled_.empty()) {
            given_back(*unsettled_.begin());
            unsettled_.clear();
        }
    }

private:
    StreamOffset start_;
    std::optional<std::uint64_t> next_;
    /// Bounded by the prefetch.
    std::set<std::uint64_t> unsettled_;
};

} // namespace consoomer::detail
