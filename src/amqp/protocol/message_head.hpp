#pragma once

#include <consoomer/envelope.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace consoomer::detail {

/// What goes before a published body: the fields of `basic.publish`, and the properties. It only views them.
///
/// Every send passes here, so it is encoded straight from our values, without rabbitmq-c's structs in between.
struct MessageHead {
    struct Sizes {
        std::size_t method;
        std::size_t properties;
    };

    std::string_view exchange{};
    std::string_view routing_key{};
    bool mandatory = false;
    const Headers* headers = nullptr;
    const Properties* properties = nullptr;
    /// These three stand in place of those of `properties`.
    std::optional<DeliveryMode> delivery_mode{};
    std::optional<std::uint8_t> priority{};
    std::optional<std::string_view> message_id{};

    /// A name above 255 bytes cannot be encoded, and counts as larger than any frame.
    [[nodiscard]] Sizes encoded_sizes() const;
    /// These need room for their size, and return the end of what they wrote.
    char* encode_method(char* out) const;
    char* encode_properties(char* out) const;
};

} // namespace consoomer::detail
