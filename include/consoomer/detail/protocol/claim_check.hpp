#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/options.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

// How a message refers to a body in a store: it has no body of its own, and three headers.
// docs/large-messages.md promises their names.
namespace consoomer::detail {

struct BodyReference {
    static constexpr std::string_view key_header = "X-Consoomer-Claim-Key";
    static constexpr std::string_view size_header = "X-Consoomer-Claim-Size";
    static constexpr std::string_view sha256_header = "X-Consoomer-Claim-Sha256";

    std::string key{};
    std::uint64_t size = 0;
    /// In lower-case hex.
    std::string sha256{};

    [[nodiscard]] static bool is_in(const std::string& body, const Headers& headers) {
        return body.empty() && headers.contains(key_header);
    }

    static void erase_from(Headers& headers) {
        for (const std::string_view name : {key_header, size_header, sha256_header}) {
            headers.erase(name);
        }
    }

    void write_to(Headers& headers) const {
        headers.set(std::string{key_header}, key);
        headers.set(std::string{size_header}, static_cast<std::int64_t>(size));
        headers.set(std::string{sha256_header}, sha256);
    }
};

/// Where a received body came from, so that sending it on need not store it again.
struct BodyOrigin {
    BodyReference reference{};
    ClaimCheckOptions store{};
    /// What it was loaded into. A changed copy of the envelope has other content.
    std::weak_ptr<const Content> content{};

    [[nodiscard]] bool is_in(const ClaimCheckOptions& other) const {
        return store.store == other.store && (store.store || store.url == other.url);
    }
};

inline bool is_enabled(const ClaimCheckOptions& options) noexcept {
    return options.store || !options.url.empty();
}

/// Null unless the envelope is as it was received, with a body from a store.
inline const BodyOrigin* body_origin_of(const Envelope& envelope) {
    const Delivery* delivery = EnvelopeAccess::delivery(envelope);
    const BodyOrigin* origin = delivery != nullptr ? delivery->body_origin.get() : nullptr;
    return origin != nullptr && origin->content.lock() == EnvelopeAccess::content(envelope) ? origin : nullptr;
}

/// `next`, which was made from `received`, with the reference in place of the body if that came from a store and is
/// unchanged.
inline Envelope by_reference(const Envelope& received, Envelope next) {
    const BodyOrigin* origin = body_origin_of(received);
    if (origin == nullptr || next.body() != received.body()) {
        return next;
    }
    Headers headers = next.headers();
    origin->reference.write_to(headers);
    return EnvelopeAccess::with_content(next, {{}, std::move(headers), next.properties()});
}

} // namespace consoomer::detail
