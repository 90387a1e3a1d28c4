#include "signatures.hpp"

#include "php_document.hpp"
#include "php_json.hpp"

#include "common/hmac.hpp"

#include <map>
#include <set>

namespace consoomer::detail::messaging {

namespace {

constexpr const char* signature_header = "Body-Sign";
constexpr const char* trust_header = "Sign-Trust";
/// A JSON list of further headers that the signature covers.
constexpr const char* signed_headers_header = "Sign-Headers";
constexpr std::string_view second_scheme = "v2:";

Signature scheme_in(const Headers& headers) {
    return headers.text(signature_header).value_or("").starts_with(second_scheme) ? Signature::of_message
                                                                                  : Signature::of_body;
}

/// What the scheme covers; nothing if a header of those is missing, repeated or not text.
std::optional<std::string> signed_bytes(const std::string& body, const Headers& headers, Signature scheme) {
    if (scheme == Signature::of_body) {
        return body;
    }
    std::set<std::string> listed;
    const JsonDocument list = parse_like_php(headers.text(signed_headers_header).value_or("[]"), "[");
    if (!list.value.is_array() || !std::ranges::all_of(list.value, &nlohmann::json::is_string)) {
        return std::nullopt;
    }
    list.value.get_to(listed);
    std::map<std::string_view, std::string_view> covered;
    for (const auto& [name, value] : headers) {
        if (listed.contains(name) || name == "type" || name == trust_header || name == signed_headers_header ||
            name.starts_with("X-Message-Stamp-")) {
            if (const auto text = value.text(); !text || !covered.emplace(name, *text).second) {
                return std::nullopt;
            }
        }
    }
    if (!std::ranges::all_of(listed, [&covered](const std::string& name) { return covered.contains(name); })) {
        return std::nullopt;
    }
    std::string bytes =
        php_array_start(2) + php_integer(0) + php_string(body) + php_integer(1) + php_array_start(covered.size());
    for (const auto& [name, text] : covered) {
        bytes += php_string(name) + php_string(text);
    }
    return bytes + "}}";
}

std::string signature_of(std::string_view bytes, const std::string& secret, Signature scheme) {
    return scheme == Signature::of_body
               ? hmac_sha256(secret, bytes)
               : std::string{second_scheme} + hmac_sha256(hmac_sha256(secret, second_scheme), bytes);
}

} // namespace

Signature check_signature(const Envelope& envelope, const messenger::Signing& signing) {
    const Headers& headers = envelope.headers();
    if (!headers.contains(signature_header)) {
        return Signature::absent;
    }
    if (signing.secrets.empty()) {
        return Signature::unchecked;
    }
    const Signature scheme = scheme_in(headers);
    const auto bytes = signed_bytes(envelope.body(), headers, scheme);
    for (const std::string& secret : signing.secrets) {
        if (bytes &&
            equal_in_constant_time(signature_of(*bytes, secret, scheme), headers.text(signature_header).value_or(""))) {
            return scheme;
        }
    }
    return Signature::wrong;
}

bool is_signed_as_unverified(const Headers& headers) {
    return headers.contains(trust_header);
}

void sign(Content& content, const messenger::Signing& signing, Signature scheme) {
    if (const auto bytes = signed_bytes(content.body, content.headers, scheme)) {
        content.headers.set(signature_header, signature_of(*bytes, signing.secrets.at(0), scheme));
        content.headers.set("Sign-Algo", "sha256");
    }
}

void sign_again(Content& content, const Envelope& original, const messenger::Signing& signing) {
    const Signature found = check_signature(original, signing);
    if (signing.all_types && !signing.secrets.empty() && (found == Signature::absent || found == Signature::of_body)) {
        content.headers.set(trust_header, "unverified");
        content.headers.erase(signed_headers_header);
        sign(content, signing, Signature::of_message);
    } else if (found == Signature::of_body || found == Signature::of_message) {
        sign(content, signing, found);
    }
}

bool breaks_signature(const Content& content, const Envelope& original) {
    const Signature scheme = scheme_in(original.headers());
    return original.headers().contains(signature_header) &&
           signed_bytes(content.body, content.headers, scheme) !=
               signed_bytes(original.body(), original.headers(), scheme);
}

} // namespace consoomer::detail::messaging
