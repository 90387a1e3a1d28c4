#pragma once

#include "job.hpp"

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bench {

// Every client moves the same message: three headers, and a numbered JSON body that a worker can decode.
inline constexpr const char* message_type = "App\\Message\\Ping";
inline constexpr const char* message_tenant = "acme";
inline constexpr std::int32_t message_attempt = 1;

inline constexpr std::string_view body_start = R"({"id":1000000000,"text":")";
inline constexpr std::string_view body_end = R"("})";

// Ids start here so that all have ten digits, and can be written in place.
inline constexpr std::uint64_t first_id = 1'000'000'000;
inline constexpr std::size_t id_start = body_start.find('1');
inline constexpr std::size_t id_end = body_start.find(',');

inline void write_number(char* body, std::size_t number) {
    std::to_chars(body + id_start, body + id_end, first_id + number);
}

inline std::string make_body(std::size_t size, std::size_t number) {
    std::string body(size, 'x');
    body.replace(0, body_start.size(), body_start);
    body.replace(size - body_end.size(), body_end.size(), body_end);
    write_number(body.data(), number);
    return body;
}

/// A `message_id` in the form of a UUID, made as cheaply as consoomer makes its own.
inline std::array<char, 37> make_message_id(std::size_t number) {
    std::array<char, 37> id{"6f1c2a9e-4b7d-4e35-9a08-000000000000"};
    std::to_chars(&id[26], &id[36], first_id + number);
    return id;
}

inline std::uint64_t read_id(std::string_view body) {
    std::uint64_t id = 0;
    if (body.size() < id_end || std::from_chars(&body[id_start], body.data() + id_end, id).ec != std::errc{}) {
        throw std::runtime_error{"a message has no id"};
    }
    return id;
}

/// Counts what arrived. The sum of the numbers shows a duplicate that took a lost message's place.
struct Tally {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    std::uint64_t numbers = 0;

    void add(std::uint64_t id, std::size_t size) {
        ++messages;
        bytes += size;
        numbers += id - first_id;
    }

    void add(std::string_view body) { add(read_id(body), body.size()); }

    void merge(const Tally& other) {
        messages += other.messages;
        bytes += other.bytes;
        numbers += other.numbers;
    }

    /// Adds the totals to `figures`, for the driver to check.
    [[nodiscard]] Figures report(Figures figures) const {
        figures["messages"] = static_cast<double>(messages);
        figures["bytes"] = static_cast<double>(bytes);
        figures["numbers"] = static_cast<double>(numbers);
        return figures;
    }
};

} // namespace bench
