#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/field.hpp>
#include <consoomer/options.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace consoomer::detail {

/// A message of a stream, with enough of its content to know it again.
struct StreamMark {
    std::uint64_t offset = 0;
    std::size_t hash = 0;

    static StreamMark of(std::uint64_t offset, const Envelope& message) {
        const std::hash<std::string_view> hash_of;
        const std::string_view body = message.body();
        const auto& id = message.properties().message_id;
        return {offset, hash_of(body.substr(0, 1024)) + body.size() + (id ? 31 * hash_of(*id) : 0)};
    }
    bool operator==(const StreamMark&) const = default;
};

/// Where to go on reading a stream. The broker keeps no position for an AMQP consumer.
///
/// A stream that is deleted and made again has the same name and counts from zero, and nothing tells a consumer that
/// was away. So a new consumer starts at a message that was delivered before, the anchor, and expects it first.
class StreamCursor {
public:
    struct Anchor {
        StreamMark mark{};
        /// Whether the program has had it, so that it is read only to be compared.
        bool done = true;
    };

    explicit StreamCursor(StreamOffset start) : start_{start} {}

    [[nodiscard]] const std::optional<Anchor>& anchor() const noexcept { return anchor_; }

    /// The `x-stream-offset` of the next consumer.
    [[nodiscard]] Field position() const {
        if (anchor_) {
            return static_cast<std::int64_t>(anchor_->mark.offset);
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
            start_ = Timestamp{now.seconds - (std::min)(now.seconds, static_cast<std::uint64_t>(age->count()))};
        } else if (const auto* named = std::get_if<StreamPosition>(&start_); named && *named != StreamPosition::first) {
            start_ = now;
        }
    }

    void delivered(std::uint64_t tag, StreamMark mark) {
        unsettled_[tag] = mark;
        anchor_ = {mark, true};
    }

    void settled(std::uint64_t tag) { unsettled_.erase(tag); }

    /// For a delivery that the program will not see unless it is read again.
    void given_back(std::uint64_t tag) {
        const auto node = unsettled_.extract(tag);
        if (node && node.mapped().offset <= anchor_->mark.offset) {
            anchor_ = {node.mapped(), false};
        }
    }

    /// For a lost channel: go on from the first unsettled delivery.
    void rewind() {
        while (!unsettled_.empty()) {
            given_back(unsettled_.begin()->first);
        }
    }

    /// For a stream that has been made anew, of which nothing has been read.
    void restart() { *this = StreamCursor{StreamPosition::first}; }

private:
    StreamOffset start_;
    std::optional<Anchor> anchor_;
    /// By delivery tag. Bounded by the prefetch.
    std::map<std::uint64_t, StreamMark> unsettled_;
};

} // namespace consoomer::detail
