#pragma once

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/framing.h>
#else
#include <amqp.h>
#include <amqp_framing.h>
#endif

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace consoomer::detail {

/// Type, channel and payload size.
inline constexpr std::size_t frame_header_size = 7;
/// The header and the end marker.
inline constexpr std::size_t frame_overhead = frame_header_size + 1;
/// Class, weight and body size, which come before a message's properties.
inline constexpr std::size_t content_prefix_size = 12;
/// The most that we ask for. RabbitMQ offers the same.
inline constexpr std::size_t largest_frame = 131072;

/// `connection.update-secret` and its answer, which rabbitmq-c 0.11 does not know.
inline constexpr amqp_method_number_t update_secret_method = 0x000A0046;
inline constexpr amqp_method_number_t update_secret_ok_method = 0x000A0047;

inline amqp_bytes_t as_bytes(std::string_view text) noexcept {
    // rabbitmq-c only reads it, but its type has no const. A null pointer would reach its memcpy.
    return {text.size(), const_cast<char*>(text.empty() ? "" : text.data())}; // NOLINT(*-const-cast)
}

inline std::string_view as_text(amqp_bytes_t bytes) noexcept {
    return bytes.len == 0 ? std::string_view{} : std::string_view{static_cast<const char*>(bytes.bytes), bytes.len};
}

template <class Integer>
Integer read_big_endian(const char* bytes) noexcept {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < sizeof(Integer); ++i) {
        value = (value << 8U) | static_cast<unsigned char>(bytes[i]);
    }
    return static_cast<Integer>(value);
}

template <class Integer>
void write_big_endian(char* bytes, Integer value) noexcept {
    for (std::size_t i = 0; i < sizeof(Integer); ++i) {
        bytes[i] = static_cast<char>(static_cast<std::uint64_t>(value) >> (8 * (sizeof(Integer) - 1 - i)));
    }
}

/// The arena for rabbitmq-c's structs.
class Pool {
public:
    Pool() noexcept { init_amqp_pool(&pool_, 4096); }
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool() { empty_amqp_pool(&pool_); }

    amqp_pool_t* get() noexcept { return &pool_; }

    /// Ends the life of everything allocated from it.
    void recycle() noexcept { recycle_amqp_pool(&pool_); }

private:
    amqp_pool_t pool_{};
};

} // namespace consoomer::detail
