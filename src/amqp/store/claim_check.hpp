#pragma once

#include "amqp/protocol/error_value.hpp"

#include <consoomer/blob_store.hpp>
#include <consoomer/detail/protocol/claim_check.hpp>

#include <functional>

namespace consoomer::detail {

/// Throws `DecodeError` if it is malformed, or its size is above `max_body_bytes`.
[[nodiscard]] BodyReference read_reference(const Headers& headers, std::size_t max_body_bytes);

/// Whatever a store throws in `call` comes out as `StoreError`, or as `Cancelled` after `stop`.
void call_store(const std::stop_token& stop, const std::function<void()>& call);

/// For an exception from a `ClaimCheck`.
[[nodiscard]] ErrorValue store_failure(const std::exception_ptr& exception);

/// One transport's use of its store. Immutable and thread-safe. Its calls block, so they are not for the loop.
class ClaimCheck {
public:
    explicit ClaimCheck(const Options& options);

    /// Stores the body, in as many attempts as the `retry` options say, unless it is the one that came from `origin`.
    [[nodiscard]] BodyReference store(std::string_view body, const BodyOrigin* origin,
                                      const std::stop_token& stop) const;
    /// See `load_body`.
    [[nodiscard]] Envelope load(const Envelope& reference, const std::stop_token& stop) const {
        return load_body(reference, *store_, max_body_bytes_, stop);
    }

private:
    ClaimCheckOptions options_;
    RetryOptions retry_;
    std::size_t max_body_bytes_;
    std::shared_ptr<BlobStore> store_;
};

} // namespace consoomer::detail
