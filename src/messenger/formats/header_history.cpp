#include "header_history.hpp"

#include "resending.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/utc_time.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

// docs/formats.md promises these names.
constexpr const char* retry_count_header = "X-Consoomer-Retry-Count";
constexpr const char* attempts_header = "X-Consoomer-Attempts";
constexpr const char* failed_at_header = "X-Consoomer-Failed-At";
constexpr const char* error_header = "X-Consoomer-Error";
constexpr const char* error_class_header = "X-Consoomer-Error-Class";

constexpr std::int32_t highest_count = std::numeric_limits<std::int32_t>::max();

/// Of AMQP's integers, this is the one on which all clients agree.
std::int32_t count_field(std::size_t count) {
    return static_cast<std::int32_t>(std::min<std::size_t>(count, highest_count));
}

void shorten_error_to_fit(Headers& headers) {
    constexpr std::size_t short_form = 200;
    if (const auto error = headers.text(error_header); error && !fit_a_broker(headers)) {
        headers.set(error_header, clipped_text(*error, short_form));
    }
}

void erase_error(Headers& headers) {
    headers.erase(error_header);
    headers.erase(error_class_header);
}

void erase_counts(Headers& headers) {
    for (const char* name : {retry_count_header, attempts_header, failed_at_header}) {
        headers.erase(name);
    }
}

void record_failure(Headers& headers, const FailedAttempt& attempt, std::size_t retry_count) {
    constexpr std::size_t longest_class = 255;
    headers.set(retry_count_header, count_field(retry_count));
    headers.set(failed_at_header, format_utc(std::chrono::floor<std::chrono::seconds>(attempt.time)) + 'Z');
    headers.set(error_class_header, clipped_text(attempt.error.exception_class, longest_class));
    headers.set(error_header, clipped_text(attempt.error.message, longest_error_text));
    shorten_error_to_fit(headers);
}

} // namespace

std::size_t retry_count_in(const Headers& headers) {
    const Field* field = headers.find(retry_count_header);
    if (field == nullptr) {
        return 0;
    }
    // Some clients turn every header into text when they send a message on.
    const auto count = field->text() ? dsn::to_number<std::int64_t>(*field->text()) : field->integer();
    return static_cast<std::size_t>(std::clamp<std::int64_t>(count.value_or(0), 0, highest_count));
}

bool has_header_history(const Headers& headers) {
    return headers.contains(failed_at_header);
}

void read_header_history(const Headers& headers, messenger::History& history) {
    if (has_header_history(headers) || headers.contains(retry_count_header)) {
        history.retry_count = retry_count_in(headers);
        history.failed_at = headers.text(failed_at_header).value_or("");
    }
    if (const auto error = headers.text(error_header); error && !headers.contains(undecodable_header)) {
        history.error = {std::string{headers.text(error_class_header).value_or("")}, std::string{*error}};
    }
}

void write_header_history(Headers& headers, const messenger::History& history) {
    headers.set(retry_count_header, count_field(history.retry_count));
    headers.set(failed_at_header, history.failed_at);
    headers.set(std::string{original_transport_header}, history.original_transport);
    if (history.error) {
        headers.set(error_class_header, clipped_text(history.error->exception_class, longest_error_text));
        headers.set(error_header, clipped_text(history.error->message, longest_error_text));
    }
}

void reset_header_history(Headers& headers) {
    erase_counts(headers);
    shorten_error_to_fit(headers);
    if (!fit_a_broker(headers)) {
        erase_error(headers);
    }
}

void erase_header_history(Headers& headers) {
    erase_counts(headers);
    erase_error(headers);
}

messenger::History HeaderHistoryFormat::history(const Envelope& envelope) const {
    messenger::History history = origin_in(envelope.headers());
    history.type = type_of(envelope);
    read_header_history(envelope.headers(), history);
    return history;
}

std::string HeaderHistoryFormat::why_undecodable(const Envelope& envelope) const {
    try {
        static_cast<void>(read(envelope));
        return {};
    } catch (const DecodeError& error) {
        return error.what();
    }
}

void HeaderHistoryFormat::check_sendable(const Envelope& envelope, std::string_view transport) const {
    if (const std::string reason = why_undecodable(envelope); !reason.empty()) {
        throw InvalidArgument{"not sent to " + in_quotes(transport) + ", where no worker could read it: " + reason};
    }
}

Content HeaderHistoryFormat::for_retry(const Envelope& envelope, const FailedAttempt& attempt,
                                       std::chrono::milliseconds delay) const {
    Content content = for_deferral(envelope, delay);
    record_failure(content.headers, attempt, attempt.retry_count + 1);
    return content;
}

Content HeaderHistoryFormat::for_deferral(const Envelope& envelope, std::chrono::milliseconds /*delay*/) const {
    return {envelope.body(), resendable_headers(envelope), envelope.properties()};
}

Content HeaderHistoryFormat::for_parking(const Envelope& envelope, const MessageFormat& from,
                                         const FailedAttempt& attempt) const {
    Content content = for_forwarding(envelope, from);
    Headers& headers = content.headers;
    if (std::string first = from.history(envelope).original_transport; !first.empty()) {
        headers.set(std::string{original_transport_header}, std::move(first));
    } else {
        headers.set(std::string{original_transport_header}, attempt.transport);
        headers.set(std::string{original_queue_header}, attempt.queue);
    }
    headers.set(attempts_header, count_field(attempt.retry_count + 1));
    record_failure(headers, attempt, 0);
    return content;
}

} // namespace consoomer::detail::messaging
