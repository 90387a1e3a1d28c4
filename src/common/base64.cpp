#include "base64.hpp"

#include <openssl/evp.h>

#include <algorithm>

namespace consoomer::detail {

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4, '\0');
    EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                    static_cast<int>(bytes.size()));
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    std::string bytes(text.size(), '\0');
    const int padded =
        EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                        reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
    const int length = padded - static_cast<int>(text.ends_with('=')) - static_cast<int>(text.ends_with("=="));
    bytes.resize(static_cast<std::size_t>(std::max(length, 0)));
    return to_base64(bytes) == text ? std::optional{std::move(bytes)} : std::nullopt;
}

} // namespace consoomer::detail
