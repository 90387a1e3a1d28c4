#include "symfony_codec.hpp"
#include "php_json.hpp"

#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/protocol/route_headers.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <array>
#include <cstdint>
#include <ctime>
#include <limits>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

namespace {

using Json = nlohmann::json;

constexpr std::string_view stamp_prefix = "X-Message-Stamp-";
constexpr std::string_view symfony_stamp_prefix = R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\)";

/// A stamp of Symfony's that we read or append to, and the field that none of its entries may lack.
struct StampClass {
    std::string_view name;
    const char* field;
    bool numeric;

    [[nodiscard]] std::string header() const { return std::string{symfony_stamp_prefix}.append(name); }

    [[nodiscard]] bool is(std::string_view header_name) const {
        return header_name.size() == symfony_stamp_prefix.size() + name.size() && header_name.ends_with(name) &&
               header_name.starts_with(symfony_stamp_prefix);
    }

    [[nodiscard]] bool accepts(const Json& entry) const {
        const auto value = entry.find(field);
        return value != entry.end() && (numeric ? value->is_number_integer() : value->is_string());
    }
};

constexpr StampClass bus_name_stamp{"BusNameStamp", "busName", false};
constexpr StampClass message_id_stamp{"TransportMessageIdStamp", "id", true};
constexpr StampClass delay_stamp{"DelayStamp", "delay", true};
constexpr StampClass redelivery_stamp{"RedeliveryStamp", "retryCount", true};
constexpr StampClass error_stamp{"ErrorDetailsStamp", "exceptionMessage", false};
constexpr StampClass failure_stamp{"SentToFailureTransportStamp", "originalReceiverName", false};
constexpr std::array failure_stamps{&delay_stamp, &redelivery_stamp, &error_stamp, &failure_stamp};

/// The stamp's entries; nothing if any is malformed.
std::optional<JsonDocument> parse_entries(const StampClass& stamp, std::string_view text) {
    JsonDocument entries = parse_like_php(text, "[");
    if (entries.value.is_array() &&
        std::ranges::all_of(entries.value, [&](const Json& entry) { return stamp.accepts(entry); })) {
        return entries;
    }
    return std::nullopt;
}

JsonDocument entries_of(const Headers& headers, const StampClass& stamp) {
    return parse_entries(stamp, headers.text(stamp.header()).value_or("[]")).value_or(JsonDocument(Json::array()));
}

/// An entry with the stamp's one required field.
JsonDocument entry_with(const StampClass& stamp, Json value) {
    JsonDocument entry(Json::object());
    entry.value[stamp.field] = std::move(value);
    return entry;
}

std::string text_in(const Json& entry, const char* field) {
    const auto value = entry.find(field);
    return value != entry.end() && value->is_string() ? value->get<std::string>() : std::string{};
}

std::size_t last_retry_count(const Json& entries) {
    if (entries.empty() || !entries.back().at(redelivery_stamp.field).is_number_unsigned()) {
        return 0;
    }
    // One more must still be an integer to PHP.
    constexpr auto highest = static_cast<std::size_t>(std::numeric_limits<std::ptrdiff_t>::max() - 1);
    return std::min(entries.back().at(redelivery_stamp.field).get<std::size_t>(), highest);
}

/// Keeps the first entry and the latest ones, as Symfony does. All headers together must fit one AMQP frame.
void append(Headers& headers, const StampClass& stamp, JsonDocument earlier, JsonDocument entry) {
    constexpr std::size_t most_entries = 10;
    constexpr std::size_t most_bytes = std::size_t{32} << 10U;
    auto& entries = earlier.value.get_ref<Json::array_t&>();
    const auto drop = [&entries](auto first, auto last) {
        std::for_each(first, last, empty_out);
        entries.erase(first, last);
    };
    entries.push_back(std::move(entry.value));
    if (entries.size() > most_entries) {
        drop(entries.begin() + 1, entries.end() - static_cast<std::ptrdiff_t>(most_entries - 1));
    }
    std::string text = earlier.value.dump();
    while (text.size() > most_bytes && entries.size() > 1) {
        const auto oldest = entries.begin() + (entries.size() > 2 ? 1 : 0);
        drop(oldest, oldest + 1);
        text = earlier.value.dump();
    }
    headers.set(stamp.header(), std::move(text));
}

void append(Headers& headers, const StampClass& stamp, JsonDocument entry) {
    append(headers, stamp, entries_of(headers, stamp), std::move(entry));
}

std::string rfc3339(WallTime time) {
    const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
    std::tm utc{};
    gmtime_r(&seconds, &utc);
    std::array<char, 40> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S+00:00", &utc)};
}

JsonDocument error_entry(std::string_view exception_class, std::string_view message, std::size_t longest) {
    constexpr std::size_t longest_class = 255;
    JsonDocument entry = entry_with(error_stamp, clipped_text(message, longest));
    entry.value["exceptionClass"] = clipped_text(exception_class, std::min(longest, longest_class));
    entry.value["exceptionCode"] = 0;
    entry.value["flattenException"] = nullptr;
    return entry;
}

/// False too if a broker would refuse them for another reason than their size.
bool fit_a_broker(const Headers& headers) {
    try {
        checked_size(headers);
        return true;
    } catch (const InvalidArgument&) {
        return false;
    }
}

/// PHP's own serializer keeps the stamps in the body, which it writes in base64 if it is not UTF-8.
bool holds_php_failure(const Envelope& envelope) {
    const std::string& body = envelope.body();
    const auto holds = [&body](const StampClass& stamp) { return body.find(stamp.name) != std::string::npos; };
    return !envelope.headers().contains("type") &&
           (body.starts_with("TzozNjpc") ||
            (body.starts_with("O:") && (holds(failure_stamp) || holds(redelivery_stamp))));
}

bool added_in_transit(std::string_view name) {
    return is_added_by_broker(name) || name.starts_with(route_header::prefix) || name == "CC" || name == "BCC" ||
           name == crashes_header;
}

} // namespace

Label read_label(const Headers& headers) {
    Label label{.type = headers.text("type").value_or("")};
    if (label.type.empty() || !is_utf8(label.type)) {
        throw DecodeError{"there is no 'type' header with a class name; a PHP sender needs "
                          "'serializer: messenger.transport.symfony_serializer'"};
    }
    for (const TableEntry& header : headers) {
        if (header.name == packed_header) {
            throw DecodeError{"its headers are packed into the first line of its body, since they could not be sent"};
        }
        if (!header.name.starts_with(stamp_prefix)) {
            continue;
        }
        const std::string_view text = header.value.text().value_or("");
        const auto* const known =
            std::ranges::find_if(failure_stamps, [&](const StampClass* stamp) { return stamp->is(header.name); });
        const bool is_known = known != failure_stamps.end();
        const auto entries = is_known ? parse_entries(**known, text) : std::nullopt;
        if (is_known ? !entries : !parses_like_php(text, "[")) {
            throw DecodeError{"the header " + in_quotes(header.name) + " is not a JSON list of such stamps"};
        }
        if (entries && redelivery_stamp.is(header.name)) {
            label.retry_count = last_retry_count(entries->value);
        }
    }
    return label;
}

std::string why_undecodable(const Envelope& envelope) {
    try {
        read_label(envelope.headers());
        decode_body(envelope.body(), {});
        return {};
    } catch (const DecodeError& error) {
        return error.what();
    }
}

std::string clipped_text(std::string_view text, std::size_t longest) {
    constexpr std::string_view replacement = "\xEF\xBF\xBD";
    constexpr std::string_view ellipsis = "...";
    std::string result;
    std::size_t cut = 0;
    while (!text.empty()) {
        const std::size_t length = utf8_length(text);
        result += length > 0 ? text.substr(0, length) : replacement;
        text.remove_prefix(std::max<std::size_t>(length, 1));
        if (result.size() > longest) {
            return result.substr(0, cut).append(ellipsis);
        }
        if (result.size() + ellipsis.size() <= longest) {
            cut = result.size();
        }
    }
    return result;
}

void stamp_bus_name(Headers& headers, const std::string& name) {
    if (entries_of(headers, bus_name_stamp).value.empty()) {
        append(headers, bus_name_stamp, entry_with(bus_name_stamp, name));
    }
}

void stamp_delay(Headers& headers, std::chrono::milliseconds delay) {
    append(headers, delay_stamp, entry_with(delay_stamp, delay.count()));
}

void stamp_redelivery(Headers& headers, std::size_t retry_count, WallTime now) {
    JsonDocument entry = entry_with(redelivery_stamp, retry_count);
    entry.value["redeliveredAt"] = rfc3339(now);
    append(headers, redelivery_stamp, std::move(entry));
}

void stamp_error(Headers& headers, const messenger::ErrorDetails& error) {
    JsonDocument entry = error_entry(error.exception_class, error.message, longest_error_text);
    JsonDocument entries = entries_of(headers, error_stamp);
    const auto same = [&](const char* field) {
        return text_in(entries.value.back(), field) == text_in(entry.value, field);
    };
    if (entries.value.empty() || !same("exceptionClass") || !same(error_stamp.field)) {
        append(headers, error_stamp, std::move(entries), std::move(entry));
    }
}

void fit_errors(Headers& headers) {
    if (fit_a_broker(headers)) {
        return;
    }
    const JsonDocument entries = entries_of(headers, error_stamp);
    if (entries.value.empty()) {
        return;
    }
    const std::string exception_class = text_in(entries.value.back(), "exceptionClass");
    const std::string message = text_in(entries.value.back(), error_stamp.field);
    for (const std::size_t longest : {longest_error_text, std::size_t{200}}) {
        append(headers, error_stamp, JsonDocument(Json::array()), error_entry(exception_class, message, longest));
        if (fit_a_broker(headers)) {
            return;
        }
    }
}

std::optional<std::string> first_routing_key(const Envelope& envelope) {
    if (const auto* address = envelope.stamp<AmqpStamp>(); address != nullptr && address->routing_key) {
        return address->routing_key;
    }
    const auto* received = envelope.stamp<ReceivedStamp>();
    if (received == nullptr || (received->exchange.empty() && received->routing_key.empty())) {
        return std::nullopt;
    }
    return received->routing_key;
}

void stamp_sent_to_failure(Headers& headers, const std::string& transport) {
    append(headers, failure_stamp, entry_with(failure_stamp, transport));
}

Headers resendable_headers(const Envelope& envelope) {
    std::vector<TableEntry> kept;
    std::ranges::copy_if(envelope.headers(), std::back_inserter(kept),
                         [](const TableEntry& header) { return !added_in_transit(header.name); });
    return Headers{std::move(kept)};
}

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

using namespace detail::messaging;

History history_of(const Envelope& envelope) {
    const Headers& headers = envelope.headers();
    History history;
    history.type = headers.text("type").value_or("");
    history.original_queue = headers.text(original_queue_header).value_or("");
    history.original_transport = headers.text(original_transport_header).value_or("");
    if (const JsonDocument failures = entries_of(headers, failure_stamp); !failures.value.empty()) {
        history.original_transport = text_in(failures.value.front(), failure_stamp.field);
    }
    if (const JsonDocument redeliveries = entries_of(headers, redelivery_stamp); !redeliveries.value.empty()) {
        history.retry_count = last_retry_count(redeliveries.value);
        history.failed_at = text_in(redeliveries.value.back(), "redeliveredAt");
    }
    if (const auto reason = headers.text(undecodable_header)) {
        history.error = {"consoomer::DecodeError", std::string{*reason}};
    } else if (const JsonDocument errors = entries_of(headers, error_stamp); !errors.value.empty()) {
        history.error = {text_in(errors.value.back(), "exceptionClass"),
                         text_in(errors.value.back(), error_stamp.field)};
    }
    return history;
}

Envelope with_fresh_count(const Envelope& failed) {
    if (holds_php_failure(failed)) {
        throw InvalidArgument{"the message is in PHP's own format, with its failure recorded in its body, so PHP would "
                              "drop it at its next failure; retry it with messenger:failed:retry"};
    }
    Headers headers = resendable_headers(failed);
    for (const StampClass& stamp : {delay_stamp, redelivery_stamp, failure_stamp, message_id_stamp}) {
        headers.erase(stamp.header());
    }
    for (const std::string_view name : {original_queue_header, original_transport_header, undecodable_header}) {
        headers.erase(name);
    }
    fit_errors(headers);
    if (!fit_a_broker(headers)) { // a message that was sent at the limit has no room even for the short form
        Headers without_errors = headers;
        if (without_errors.erase(error_stamp.header()) && fit_a_broker(without_errors)) {
            headers = std::move(without_errors);
        }
    }
    Properties properties = failed.properties();
    properties.expiration.reset();
    properties.user_id.reset();
    const Envelope fresh{failed.body(), std::move(headers), std::move(properties)};
    auto key = first_routing_key(failed);
    return key ? fresh.with(AmqpStamp{.routing_key = std::move(key)}) : fresh;
}

} // namespace consoomer::messenger
