#include "php_format.hpp"

#include "header_history.hpp"
#include "json_body.hpp"
#include "message_type.hpp"
#include "php_dates.hpp"
#include "php_envelope.hpp"
#include "php_from_json.hpp"
#include "php_names.hpp"
#include "php_to_json.hpp"
#include "resending.hpp"

#include "common/utc_time.hpp"
#include "messenger/config/routing.hpp"
#include <consoomer/blob_store.hpp>
#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/protocol/claim_check.hpp>
#include <consoomer/detail/text.hpp>

#include <limits>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

constexpr std::string_view php_bus_name_stamp = "BusNameStamp";
constexpr std::string_view php_delay_stamp = "DelayStamp";
constexpr std::string_view php_error_stamp = "ErrorDetailsStamp";
constexpr std::string_view php_failure_stamp = "SentToFailureTransportStamp";
constexpr std::string_view php_redelivery_stamp = "RedeliveryStamp";

std::string php_class_of(const PhpEnvelope& envelope) {
    return std::string{unrooted(envelope.message().class_name())};
}

std::size_t php_retry_count(const PhpEnvelope& envelope) {
    const auto stamps = envelope.stamps(php_redelivery_stamp);
    const PhpValue* count =
        stamps.empty() ? nullptr : envelope.document().property(*stamps.back(), "retryCount", PhpValue::Kind::integer);
    // One more must still be an integer to PHP.
    constexpr std::int64_t highest = std::numeric_limits<std::ptrdiff_t>::max() - 1;
    return static_cast<std::size_t>(
        std::clamp<std::int64_t>(count != nullptr ? count->integer().value_or(0) : 0, 0, highest));
}

std::string php_failed_at(const PhpEnvelope& envelope) {
    const auto stamps = envelope.stamps(php_redelivery_stamp);
    const PhpValue* date = stamps.empty()
                               ? nullptr
                               : envelope.document().property(*stamps.back(), "redeliveredAt", PhpValue::Kind::object);
    try {
        return date != nullptr ? PhpDateReader{envelope.document()}.text_of(*date).value_or("") : "";
    } catch (const DecodeError&) {
        return {};
    }
}

std::optional<messenger::ErrorDetails> php_last_error(const PhpEnvelope& envelope) {
    const auto stamps = envelope.stamps(php_error_stamp);
    if (stamps.empty()) {
        return std::nullopt;
    }
    return messenger::ErrorDetails{std::string{envelope.document().text_property(*stamps.back(), "exceptionClass")},
                                   std::string{envelope.document().text_property(*stamps.back(), "exceptionMessage")}};
}

void add_delay(PhpEnvelope& envelope, std::chrono::milliseconds delay) {
    envelope.add(php_delay_stamp, {{"delay", php_integer(delay.count())}});
}

void add_redelivery(PhpEnvelope& envelope, std::size_t retry_count, WallTime now) {
    const std::string time = format_utc(std::chrono::floor<std::chrono::seconds>(now)) + 'Z';
    envelope.add(php_redelivery_stamp, {{"retryCount", php_integer(static_cast<std::int64_t>(retry_count))},
                                        {"redeliveredAt", php_date("DateTimeImmutable", time).value_or("N;")}});
}

void add_error(PhpEnvelope& envelope, const messenger::ErrorDetails& given) {
    const messenger::ErrorDetails error{clipped_text(given.exception_class, longest_name),
                                        clipped_text(given.message, longest_error_text)};
    if (php_last_error(envelope) != error) {
        envelope.add(php_error_stamp, {{"exceptionClass", php_string(error.exception_class)},
                                       {"exceptionCode", php_integer(0)},
                                       {"exceptionMessage", php_string(error.message)},
                                       {"flattenException", "N;"}});
    }
}

void add_failure(PhpEnvelope& envelope, std::string_view transport) {
    envelope.add(php_failure_stamp, {{"originalReceiverName", php_string(transport)}});
}

/// The message with its stamps changed. A body that cannot be read stays as it is, for `why_undecodable` to find.
template <class Change>
Content restamped(const Envelope& received, Headers headers, Change change) {
    try {
        PhpEnvelope envelope{received.body()};
        change(envelope);
        erase_header_history(headers);
        return {envelope.body(), std::move(headers), received.properties()};
    } catch (const DecodeError&) {
        return {received.body(), std::move(headers), received.properties()};
    }
}

/// Stamps would make each step store the body anew, and would hide the history from whoever has only the reference.
bool has_stored_body(const Envelope& envelope) {
    return has_claim_check(envelope) || body_origin_of(envelope) != nullptr;
}

/// The history is in the body's stamps, except that of a body in a claim check's store, which is in headers.
class PhpFormat final : public HeaderHistoryFormat {
public:
    PhpFormat(messenger::TypeFrom type_from, std::string bus_name)
        : type_from_{std::move(type_from)}, bus_name_{std::move(bus_name)} {}

    [[nodiscard]] MessageInfo read(const Envelope& received) const override {
        refuse_packed(received.headers());
        const PhpEnvelope envelope{received.body()};
        const std::string given = type_from_ ? given_type(type_from_, received) : "";
        return {.type = given.empty() ? php_class_of(envelope) : given,
                .retry_count = has_header_history(received.headers()) ? retry_count_in(received.headers())
                                                                      : php_retry_count(envelope),
                .holds_php_lock = !envelope.stamps("DeduplicateStamp").empty()};
    }

    [[nodiscard]] std::shared_ptr<const void> decode(const Envelope& received, const Handler& handler) const override {
        if (!handler.codec && !handler.decode) {
            return nullptr;
        }
        const PhpEnvelope envelope{received.body()};
        if (handler.codec) {
            return decode_payload(php_to_json_text(envelope.document(), envelope.message(), handler.php_type.get()),
                                  handler);
        }
        JsonDocument message = php_to_json(envelope.document(), envelope.message(), handler.php_type.get());
        return decode_value(message.value, handler.decode, received.body().size());
    }

    [[nodiscard]] std::string type_of(const Envelope& envelope) const override { return history(envelope).type; }

    [[nodiscard]] messenger::History history(const Envelope& envelope) const override {
        messenger::History history = php_history(envelope);
        read_header_history(envelope.headers(), history);
        if (has_claim_check(envelope)) {
            history.type = envelope.headers().text("type").value_or("");
        }
        if (std::string given = type_from_ ? given_type_if_any(type_from_, envelope) : ""; !given.empty()) {
            history.type = std::move(given);
        }
        return history;
    }

    [[nodiscard]] bool backend_can_read_type() const override { return !type_from_; }

    [[nodiscard]] Content encode(const Dispatch& dispatch) const override {
        PhpEnvelope envelope{PhpEnvelope::body_around(serialized_message(dispatch))};
        if (const auto& delay = dispatch.stamps->delay; delay && delay->delay.count() > 0) {
            add_delay(envelope, delay->delay);
        }
        if (!bus_name_.empty()) {
            envelope.add(php_bus_name_stamp, {{"busName", php_string(bus_name_)}});
        }
        return {envelope.body(), dispatch.stamps->headers, {}};
    }

    void check_sendable(const Envelope& envelope, std::string_view transport) const override {
        if (const std::string reason = why_undecodable(envelope); !reason.empty()) {
            throw InvalidArgument{"not sent to " + in_quotes(transport) + ", where Symfony would delete it: " + reason};
        }
    }

    [[nodiscard]] Headers portable_headers(const Envelope& envelope) const override {
        Headers headers = type_from_ ? headers_with_type(envelope, type_of(envelope)) : resendable_headers(envelope);
        if (!type_from_ && has_stored_body(envelope) && !headers.contains("type")) { // a reference shows no class
            if (std::string type = type_of(envelope); !type.empty()) {
                headers.set("type", std::move(type));
            }
        }
        return headers;
    }

    [[nodiscard]] Content for_retry(const Envelope& received, const FailedAttempt& attempt,
                                    std::chrono::milliseconds delay) const override {
        if (has_stored_body(received)) {
            return HeaderHistoryFormat::for_retry(received, attempt, delay);
        }
        return restamped(received, resendable_headers(received), [&](PhpEnvelope& envelope) {
            add_error(envelope, attempt.error);
            add_delay(envelope, delay);
            add_redelivery(envelope, attempt.retry_count + 1, attempt.time);
        });
    }

    [[nodiscard]] Content for_deferral(const Envelope& received, std::chrono::milliseconds delay) const override {
        if (has_stored_body(received)) {
            return HeaderHistoryFormat::for_deferral(received, delay);
        }
        return restamped(received, resendable_headers(received),
                         [delay](PhpEnvelope& envelope) { add_delay(envelope, delay); });
    }

    [[nodiscard]] Content for_parking(const Envelope& received, const MessageFormat& from,
                                      const FailedAttempt& attempt) const override {
        if (has_stored_body(received)) {
            return HeaderHistoryFormat::for_parking(received, from, attempt);
        }
        Headers headers = from.portable_headers(received);
        const std::string first = from.history(received).original_transport;
        if (first.empty()) {
            headers.set(std::string{original_queue_header}, std::string{attempt.queue});
        }
        return restamped(received, std::move(headers), [&](PhpEnvelope& envelope) {
            if (!first.empty() && envelope.stamps(php_failure_stamp).empty()) {
                add_failure(envelope, first);
            }
            add_error(envelope, attempt.error);
            add_failure(envelope, attempt.transport);
            add_delay(envelope, std::chrono::milliseconds{0});
            add_redelivery(envelope, 0, attempt.time);
        });
    }

    [[nodiscard]] Content for_forwarding(const Envelope& envelope, const MessageFormat& from) const override {
        return {envelope.body(), from.portable_headers(envelope), envelope.properties()};
    }

private:
    static std::string serialized_message(const Dispatch& dispatch) {
        const std::string class_name = checked_class_name(dispatch.type);
        try {
            if (dispatch.message != nullptr) {
                return php_from_json(class_name, *dispatch.message, dispatch.php_type);
            }
            const JsonDocument parsed = parse_like_php(dispatch.encoded, "{");
            if (parsed.value.is_discarded()) {
                throw InvalidArgument{"its codec must give a JSON object, unless the transport has another format"};
            }
            return php_from_json(class_name, parsed.value, dispatch.php_type);
        } catch (const InvalidArgument& error) {
            throw InvalidArgument{"cannot dispatch this " + in_quotes(class_name) +
                                  ", which PHP could not read: " + error.what()};
        }
    }

    messenger::TypeFrom type_from_;
    std::string bus_name_;
};

} // namespace

std::unique_ptr<const MessageFormat> make_php_format(messenger::TypeFrom type_from, std::string bus_name) {
    return std::make_unique<PhpFormat>(std::move(type_from), std::move(bus_name));
}

messenger::History php_history(const Envelope& received) {
    messenger::History history = origin_in(received.headers());
    try {
        const PhpEnvelope envelope{received.body()};
        history.type = php_class_of(envelope);
        history.retry_count = php_retry_count(envelope);
        history.failed_at = php_failed_at(envelope);
        if (!history.error) {
            history.error = php_last_error(envelope);
        }
        if (const auto failures = envelope.stamps(php_failure_stamp); !failures.empty()) {
            history.original_transport = envelope.document().text_property(*failures.front(), "originalReceiverName");
        }
        return history;
    } catch (const DecodeError&) {
        return history;
    }
}

std::string php_body_without_failure_marks(const std::string& body) {
    try {
        PhpEnvelope envelope{body};
        bool had_marks = false;
        for (const std::string_view name :
             {php_delay_stamp, php_redelivery_stamp, php_failure_stamp, std::string_view{"TransportMessageIdStamp"}}) {
            had_marks = envelope.remove(name) || had_marks;
        }
        return had_marks ? envelope.body() : body;
    } catch (const DecodeError& error) {
        if (body.ends_with('}') && body.find(php_failure_stamp) == std::string::npos) {
            return body;
        }
        throw InvalidArgument{std::string{"the message is in PHP's own format, and its failure cannot be taken off ("} +
                              error.what() + "); retry it with messenger:failed:retry"};
    }
}

} // namespace consoomer::detail::messaging

namespace consoomer::messenger::php {

std::optional<std::string> message_as_json(const Envelope& envelope) {
    if (!detail::messaging::is_php_envelope(envelope.body())) {
        return std::nullopt;
    }
    const detail::messaging::PhpEnvelope read{envelope.body()};
    return detail::messaging::php_to_json_text(read.document(), read.message(), nullptr);
}

} // namespace consoomer::messenger::php
