#pragma once

#include "rabbitmq.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// The stand-in broker's framing. rabbitmq-c codes the payloads; the few fields on the hot path are read and written in
// place, which is what keeps the stand-in cheap.
namespace bench::wire {

inline constexpr std::size_t frame_header_size = 7;
inline constexpr std::size_t frame_overhead = frame_header_size + 1;

template <class Integer>
Integer read(std::string_view data, std::size_t offset) {
    std::uint64_t value = 0;
    for (const char byte : data.substr(offset, sizeof(Integer))) {
        value = value << 8U | static_cast<std::uint8_t>(byte);
    }
    return static_cast<Integer>(value);
}

template <class Integer>
void write(char* place, Integer value) {
    for (std::size_t index = 0; index < sizeof(Integer); ++index) {
        place[index] = static_cast<char>(static_cast<std::uint64_t>(value) >> (8 * (sizeof(Integer) - 1 - index)));
    }
}

template <class Integer>
std::string encoded(Integer value) {
    std::string data(sizeof(Integer), '\0');
    write(data.data(), value);
    return data;
}

inline std::string frame(std::uint8_t type, amqp_channel_t channel, std::string_view payload) {
    return (encoded(type) + encoded(channel) + encoded(static_cast<std::uint32_t>(payload.size()))).append(payload) +
           encoded<std::uint8_t>(AMQP_FRAME_END);
}

template <class Fields>
std::string method_frame(amqp_channel_t channel, amqp_method_number_t method, Fields fields) {
    std::array<char, 1024> buffer{};
    const int size = checked(amqp_encode_method(method, &fields, {buffer.size(), buffer.data()}));
    return frame(AMQP_FRAME_METHOD, channel, encoded(method).append(buffer.data(), static_cast<std::size_t>(size)));
}

/// The frames of one delivery, and where in them the tag and the body start.
struct Delivery {
    std::string frames{};
    std::size_t tag_offset = 0;
    std::size_t body_offset = 0;
};

inline Delivery make_delivery(amqp_channel_t channel, const std::string& consumer_tag, const Job& job) {
    Delivery delivery{.tag_offset = frame_header_size + sizeof(amqp_method_number_t) + 1 + consumer_tag.size()};
    delivery.frames = method_frame(channel, AMQP_BASIC_DELIVER_METHOD,
                                   amqp_basic_deliver_t{bytes(consumer_tag), 0, 0, bytes(job.exchange), //
                                                        bytes(job.queue(0))});

    std::array<char, 1024> buffer{};
    amqp_basic_properties_t properties = message_properties(AMQP_DELIVERY_PERSISTENT);
    const int size = checked(amqp_encode_properties(AMQP_BASIC_CLASS, &properties, {buffer.size(), buffer.data()}));
    std::string header =
        encoded<std::uint16_t>(AMQP_BASIC_CLASS) + encoded<std::uint16_t>(0) + encoded<std::uint64_t>(job.size);
    delivery.frames += frame(AMQP_FRAME_HEADER, channel, header.append(buffer.data(), static_cast<std::size_t>(size)));

    delivery.body_offset = delivery.frames.size() + frame_header_size;
    const std::string body = make_body(job.size, 0);
    constexpr std::size_t piece = frame_max - frame_overhead;
    for (std::size_t offset = 0; offset < body.size(); offset += piece) {
        delivery.frames += frame(AMQP_FRAME_BODY, channel, std::string_view{body}.substr(offset, piece));
    }
    return delivery;
}

} // namespace bench::wire
