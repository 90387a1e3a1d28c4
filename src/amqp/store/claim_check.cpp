#include "claim_check.hpp"

#include "amqp/config/dsn_text.hpp"
#include "blob_keys.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

namespace consoomer::detail {

BodyReference read_reference(const Headers& headers, std::size_t max_body_bytes) {
    const auto malformed = [](std::string_view header) {
        return DecodeError{"its claim check is malformed: header " + in_quotes(header) + " is missing or invalid"};
    };
    const std::string_view key = headers.text(BodyReference::key_header).value_or("");
    if (!is_blob_key(key)) {
        throw malformed(BodyReference::key_header);
    }
    // Some clients turn every header into text when they send a message on.
    const auto size_text = headers.text(BodyReference::size_header);
    const auto size =
        size_text ? dsn::to_number<std::int64_t>(*size_text) : headers.integer(BodyReference::size_header);
    if (!size || *size < 0) {
        throw malformed(BodyReference::size_header);
    }
    const std::string_view sha256 = headers.text(BodyReference::sha256_header).value_or("");
    if (sha256.size() != 64 || sha256.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) {
        throw malformed(BodyReference::sha256_header);
    }
    if (max_body_bytes != 0 && static_cast<std::uint64_t>(*size) > max_body_bytes) {
        throw DecodeError{"its stored body of " + std::to_string(*size) +
                          " bytes is above max_body_bytes=" + std::to_string(max_body_bytes)};
    }
    return {std::string{key}, static_cast<std::uint64_t>(*size), dsn::lower_case(sha256)};
}

void call_store(const std::stop_token& stop, const std::function<void()>& call) {
    std::string message = "the claim_check store threw something that is not a std::exception";
    bool retryable = true;
    try {
        if (!stop.stop_requested()) {
            call();
            return;
        }
    } catch (const StoreError& error) {
        message = error.what();
        retryable = error.retryable();
    } catch (const std::exception& error) {
        const auto* ours = dynamic_cast<const Error*>(&error);
        message = "the claim_check store failed: " + printable(error.what());
        retryable = ours == nullptr || ours->retryable();
    } catch (...) {
        if (!std::current_exception()) { // not C++'s own: the thread is being cancelled
            throw;
        }
    }
    if (stop.stop_requested()) {
        ErrorValue::cancelled().raise();
    }
    throw StoreError{message, {.retryable = retryable}};
}

ErrorValue store_failure(const std::exception_ptr& exception) { // NOLINT(misc-no-recursion): one cause deep
    ErrorValue failure{.kind = ErrorValue::Kind::store, .retryable = true};
    try {
        std::rethrow_exception(exception);
    } catch (const RetryExhausted& error) {
        failure.kind = ErrorValue::Kind::exhausted;
        failure.message = error.what();
        failure.cause = std::make_shared<const ErrorValue>(store_failure(error.cause()));
    } catch (const Error& error) {
        failure.kind = dynamic_cast<const DecodeError*>(&error) != nullptr ? ErrorValue::Kind::decode : failure.kind;
        failure.message = error.what();
        failure.retryable = error.retryable();
    } catch (const std::exception& error) {
        failure.message = std::string{"a body could not be stored or loaded: "} + error.what();
    }
    return failure;
}

ClaimCheck::ClaimCheck(const Options& options)
    : options_{options.claim_check}, retry_{options.retry}, max_body_bytes_{options.consume.max_body_bytes},
      store_{open_blob_store(options.claim_check)} {}

BodyReference ClaimCheck::store(std::string_view body, const BodyOrigin* origin, const std::stop_token& stop) const {
    BodyReference reference{new_body_key(), body.size(), sha256_of(body)};
    if (origin != nullptr && origin->is_in(options_) && origin->reference.sha256 == reference.sha256) {
        return origin->reference;
    }
    const auto attempt = [&] { call_store(stop, [&] { store_->put(reference.key, body, stop); }); };
    if (retry_.enabled) {
        RetryPolicy{retry_}.run(attempt, stop);
    } else {
        attempt();
    }
    return reference;
}

} // namespace consoomer::detail
