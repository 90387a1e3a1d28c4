#include "hmac.hpp"

#include <consoomer/errors.hpp>

#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <array>

namespace consoomer::detail {

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
    std::array<unsigned char, 32> digest{};
    if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data(), nullptr) == nullptr) {
        throw Error{"OpenSSL could not compute an HMAC-SHA256"};
    }
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool equal_in_constant_time(std::string_view one, std::string_view other) {
    return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

} // namespace consoomer::detail
