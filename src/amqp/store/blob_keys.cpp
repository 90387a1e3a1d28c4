#include "blob_keys.hpp"

#include "amqp/config/dsn_text.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <array>

namespace consoomer::detail {

namespace {

constexpr std::string_view body_key_start = "claim-";
constexpr std::size_t body_key_bytes = 16;
constexpr std::size_t longest_blob_key = 200;

} // namespace

bool is_blob_key(std::string_view key) {
    return !key.empty() && key.size() <= longest_blob_key && !key.starts_with('.') && dsn::is_word(key, "._-");
}

void require_blob_key(std::string_view key) {
    if (!is_blob_key(key)) {
        throw InvalidArgument{in_quotes(key) + " cannot be an object's key, which is 1 to 200 characters of " +
                              "A-Za-z0-9._- and does not start with a dot"};
    }
}

std::string new_body_key() {
    std::array<unsigned char, body_key_bytes> bytes{};
    if (RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) != 1) {
        throw StoreError{"OpenSSL gave no random bytes for an object's key"};
    }
    return fmt::format("{}{:02x}", body_key_start, fmt::join(bytes, ""));
}

bool is_body_key(std::string_view key) {
    return key.starts_with(body_key_start) && std::min(key.find_first_not_of("0123456789abcdef", body_key_start.size()),
                                                       key.size()) == body_key_start.size() + (2 * body_key_bytes);
}

std::string sha256_of(std::string_view bytes) {
    std::array<unsigned char, 32> digest{};
    if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
        throw StoreError{"OpenSSL could not compute a SHA-256"};
    }
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

} // namespace consoomer::detail
