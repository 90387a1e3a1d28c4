#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace consoomer::detail {

/// UUIDs for one sender: random but for the last 48 bits, which count its messages.
class MessageIds {
public:
    using Text = std::array<char, 36>;

    MessageIds(std::uint64_t random_high, std::uint64_t random_low) : first_{random_low} {
        text_.fill('-');
        put_hex(text_, 0, 8, random_high >> 32U);
        put_hex(text_, 9, 4, random_high >> 16U);
        put_hex(text_, 14, 4, (random_high & 0x0FFFU) | 0x4000U);
        put_hex(text_, 19, 4, ((random_low >> 48U) & 0x3FFFU) | 0x8000U);
    }

    [[nodiscard]] Text of(std::uint64_t number) const noexcept {
        Text text = text_;
        put_hex(text, 24, 12, first_ + number);
        return text;
    }

private:
    static void put_hex(Text& text, std::size_t at, std::size_t digits, std::uint64_t value) noexcept {
        constexpr std::string_view hex = "0123456789abcdef";
        for (std::size_t i = digits; i > 0; --i, value >>= 4U) {
            text[at + i - 1] = hex[value & 0xFU];
        }
    }

    Text text_{};
    std::uint64_t first_;
};

} // namespace consoomer::detail
