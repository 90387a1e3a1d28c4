#include "symfony_codec.hpp"

#include "cloud_event_reader.hpp"
#include "header_history.hpp"
#include "json_body.hpp"
#include "message_type.hpp"
#include "php_envelope.hpp"
#include "php_json.hpp"
#include "php_names.hpp"
#include "resending.hpp"

#include "common/utc_time.hpp"
#include <consoomer/detail/text.hpp>

#include <array>
#include <limits>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

using Json = nlohmann::json;

constexpr std::string_view stamp_prefix = "X-Message-Stamp-";
constexpr std::string_view symfony_stamp_prefix = R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\)";

std::string in_snake_case(std::string_view name) {
    std::string result;
    for (const char c : name) {
        if (c >= 'A' && c <= 'Z') {
            result.append({'_', static_cast<char>(c - 'A' + 'a')});
        } else {
            result += c;
        }
    }
    return result;
}

/// An application's `name_converter` renames the fields of stamps too. Null if the entry has neither spelling.
const Json* field_in(const Json& entry, const char* field) {
    auto value = entry.find(field);
    if (value == entry.end()) {
        value = entry.find(in_snake_case(field));
    }
    return value != entry.end() ? &*value : nullptr;
}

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
        const Json* value = field_in(entry, field);
        return value != nullptr && (numeric ? value->is_number_integer() : value->is_string());
    }
};

constexpr StampClass bus_name_stamp{"BusNameStamp", "busName", false};
constexpr StampClass message_id_stamp{"TransportMessageIdStamp", "id", true};
constexpr StampClass deduplicate_stamp{"DeduplicateStamp", "key", false};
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
    const Json* value = field_in(entry, field);
    return value != nullptr && value->is_string() ? value->get<std::string>() : std::string{};
}

std::size_t last_retry_count(const Json& entries) {
    const Json* count = entries.empty() ? nullptr : field_in(entries.back(), redelivery_stamp.field);
    if (count == nullptr || !count->is_number_unsigned()) {
        return 0;
    }
    // One more must still be an integer to PHP.
    constexpr auto highest = static_cast<std::size_t>(std::numeric_limits<std::ptrdiff_t>::max() - 1);
    return std::min(count->get<std::size_t>(), highest);
}

/// Headers whose stamps are to be added to, in one spelling.
struct StampedHeaders {
    /// The spelling is that of the stamps that they have, and only without any, the one given.
    StampedHeaders(Headers given, bool snake_case_otherwise)
        : headers{std::move(given)}, snake_case{snake_case_otherwise} {
        for (const StampClass& stamp : {bus_name_stamp, redelivery_stamp, failure_stamp, error_stamp}) {
            if (const JsonDocument entries = entries_of(headers, stamp); !entries.value.empty()) {
                snake_case = !entries.value.back().contains(stamp.field);
                break;
            }
        }
    }

    Headers headers;
    bool snake_case;
};

/// Keeps the first entry and the latest ones, as Symfony does. All headers together must fit one AMQP frame.
void append(StampedHeaders& to, const StampClass& stamp, JsonDocument earlier, JsonDocument entry) {
    constexpr std::size_t most_entries = 10;
    constexpr std::size_t most_bytes = std::size_t{32} << 10U;
    auto& entries = earlier.value.get_ref<Json::array_t&>();
    const auto drop = [&entries](auto first, auto last) {
        std::for_each(first, last, empty_out);
        entries.erase(first, last);
    };
    Json& added = entries.emplace_back(Json::object());
    for (auto field = entry.value.begin(); field != entry.value.end(); ++field) {
        added[to.snake_case ? in_snake_case(field.key()) : field.key()] = std::move(*field);
    }
    if (entries.size() > most_entries) {
        drop(entries.begin() + 1, entries.end() - static_cast<std::ptrdiff_t>(most_entries - 1));
    }
    std::string text = earlier.value.dump();
    while (text.size() > most_bytes && entries.size() > 1) {
        const auto oldest = entries.begin() + (entries.size() > 2 ? 1 : 0);
        drop(oldest, oldest + 1);
        text = earlier.value.dump();
    }
    to.headers.set(stamp.header(), std::move(text));
}

void append(StampedHeaders& to, const StampClass& stamp, JsonDocument entry) {
    append(to, stamp, entries_of(to.headers, stamp), std::move(entry));
}

JsonDocument error_entry(std::string_view exception_class, std::string_view message, std::size_t longest) {
    constexpr std::size_t longest_class = 255;
    JsonDocument entry = entry_with(error_stamp, clipped_text(message, longest));
    entry.value["exceptionClass"] = clipped_text(exception_class, std::min(longest, longest_class));
    entry.value["exceptionCode"] = 0;
    entry.value["flattenException"] = nullptr;
    return entry;
}

TypeName class_of(std::string given, const Envelope& envelope) {
    return given.empty() ? TypeName::in_envelope(envelope.headers().text("type").value_or(""))
                         : TypeName{std::move(given)};
}

MessageInfo read_headers(const Headers& headers, TypeName type) {
    MessageInfo info{.type = std::move(type)};
    if (info.type.text().empty() || !is_utf8(info.type)) {
        throw DecodeError{"there is no 'type' header with a class name, as Symfony's JSON serializer writes one"};
    }
    refuse_packed(headers);
    for (const TableEntry& header : headers) {
        if (!header.name.starts_with(stamp_prefix)) {
            continue;
        }
        const std::string_view text = header.value.text().value_or("");
        info.holds_php_lock = info.holds_php_lock || deduplicate_stamp.is(header.name);
        const auto* const known =
            std::ranges::find_if(failure_stamps, [&](const StampClass* stamp) { return stamp->is(header.name); });
        const bool is_known = known != failure_stamps.end();
        const auto entries = is_known ? parse_entries(**known, text) : std::nullopt;
        if (is_known ? !entries : !parses_like_php(text, "[")) {
            throw DecodeError{"the header " + in_quotes(header.name) + " is not a JSON list of such stamps"};
        }
        if (entries && redelivery_stamp.is(header.name)) {
            info.retry_count = last_retry_count(entries->value);
        }
    }
    return info;
}

void stamp_delay(StampedHeaders& to, std::chrono::milliseconds delay) {
    append(to, delay_stamp, entry_with(delay_stamp, delay.count()));
}

void stamp_redelivery(StampedHeaders& to, std::size_t retry_count, WallTime now) {
    JsonDocument entry = entry_with(redelivery_stamp, retry_count);
    entry.value["redeliveredAt"] = format_utc(std::chrono::floor<std::chrono::seconds>(now)) + "+00:00";
    append(to, redelivery_stamp, std::move(entry));
}

void stamp_error(StampedHeaders& to, const messenger::ErrorDetails& error) {
    JsonDocument entry = error_entry(error.exception_class, error.message, longest_error_text);
    JsonDocument entries = entries_of(to.headers, error_stamp);
    const auto same = [&](const char* field) {
        return text_in(entries.value.back(), field) == text_in(entry.value, field);
    };
    if (entries.value.empty() || !same("exceptionClass") || !same(error_stamp.field)) {
        append(to, error_stamp, std::move(entries), std::move(entry));
    }
}

/// Cuts the history of errors until the headers fit what any sender may give a broker. Where the other headers leave
/// no room, a short form of the latest error stays.
void fit_errors(StampedHeaders& to) {
    if (fit_a_broker(to.headers)) {
        return;
    }
    const JsonDocument entries = entries_of(to.headers, error_stamp);
    if (entries.value.empty()) {
        return;
    }
    const std::string exception_class = text_in(entries.value.back(), "exceptionClass");
    const std::string message = text_in(entries.value.back(), error_stamp.field);
    for (const std::size_t longest : {longest_error_text, std::size_t{200}}) {
        append(to, error_stamp, JsonDocument(Json::array()), error_entry(exception_class, message, longest));
        if (fit_a_broker(to.headers)) {
            return;
        }
    }
}

class SymfonyCodec final : public MessageFormat {
public:
    SymfonyCodec(messenger::TypeFrom type_from, std::string bus_name, bool snake_case_stamps)
        : type_from_{std::move(type_from)}, bus_name_{std::move(bus_name)}, snake_case_{snake_case_stamps} {}

    [[nodiscard]] MessageInfo read(const Envelope& envelope) const override {
        if (is_php_envelope(envelope.body())) {
            throw DecodeError{
                "the message is in PHP's own format, and this transport's serializer is Symfony's JSON one"};
        }
        MessageInfo info = read_headers(envelope.headers(), class_of(given_type(type_from_, envelope), envelope));
        info.cloud_event = moved_event(envelope);
        return info;
    }

    [[nodiscard]] std::shared_ptr<const void> decode(const Envelope& envelope, const Handler& handler) const override {
        return is_moved_event(envelope) ? decode_event(envelope, handler) : decode_body(envelope.body(), handler);
    }

    [[nodiscard]] std::string type_of(const Envelope& envelope) const override {
        return std::string{class_of(given_type_if_any(type_from_, envelope), envelope).text()};
    }

    [[nodiscard]] messenger::History history(const Envelope& envelope) const override {
        messenger::History history = stamped_history(envelope.headers());
        history.type = type_of(envelope);
        return history;
    }

    [[nodiscard]] std::string why_undecodable(const Envelope& envelope) const override {
        try {
            static_cast<void>(read(envelope));
            decode_body(envelope.body(), {});
            return {};
        } catch (const DecodeError& error) {
            return error.what();
        }
    }

    [[nodiscard]] bool backend_can_read_type() const override { return !type_from_; }

    [[nodiscard]] Content encode(const Dispatch& dispatch) const override {
        checked_type_header(dispatch.type);
        std::string body = encode_body(dispatch);
        const DispatchStamps& stamps = *dispatch.stamps;
        Headers headers = stamps.headers;
        if (headers.contains("type")) {
            throw InvalidArgument{"a HeaderStamp cannot set 'type', which holds the declared class name"};
        }
        headers.set("type", std::string{dispatch.type});
        if (!stamps.headers.empty()) {
            try {
                read_headers(headers, std::string{dispatch.type});
            } catch (const DecodeError& error) {
                throw InvalidArgument{std::string{"Symfony could not decode a HeaderStamp: "} + error.what()};
            }
        }
        StampedHeaders stamped{std::move(headers), snake_case_};
        if (!bus_name_.empty() && entries_of(stamped.headers, bus_name_stamp).value.empty()) {
            append(stamped, bus_name_stamp, entry_with(bus_name_stamp, bus_name_));
        }
        if (stamps.delay && stamps.delay->delay.count() > 0) {
            stamp_delay(stamped, stamps.delay->delay);
        }
        return {std::move(body), std::move(stamped.headers), {.content_type = "application/json"}};
    }

    void check_sendable(const Envelope& envelope, std::string_view transport) const override {
        if (const std::string reason = why_undecodable(envelope); !reason.empty()) {
            throw InvalidArgument{"not sent to " + in_quotes(transport) + ", where Symfony would delete it: " + reason};
        }
    }

    [[nodiscard]] Headers portable_headers(const Envelope& envelope) const override {
        return headers_with_type(envelope, type_of(envelope));
    }

    [[nodiscard]] Content for_retry(const Envelope& envelope, const FailedAttempt& attempt,
                                    std::chrono::milliseconds delay) const override {
        StampedHeaders stamped{resendable_headers(envelope), snake_case_};
        erase_header_history(stamped.headers);
        stamp_error(stamped, attempt.error);
        stamp_delay(stamped, delay);
        stamp_redelivery(stamped, attempt.retry_count + 1, attempt.time);
        return fitted(envelope, std::move(stamped));
    }

    [[nodiscard]] Content for_deferral(const Envelope& envelope, std::chrono::milliseconds delay) const override {
        StampedHeaders stamped{resendable_headers(envelope), snake_case_};
        stamp_delay(stamped, delay);
        return fitted(envelope, std::move(stamped));
    }

    [[nodiscard]] Content for_parking(const Envelope& envelope, const MessageFormat& from,
                                      const FailedAttempt& attempt) const override {
        StampedHeaders stamped{adopted_headers(envelope, from), snake_case_};
        if (const std::string first = from.history(envelope).original_transport; first.empty()) {
            stamped.headers.set(std::string{original_queue_header}, std::string{attempt.queue});
        } else if (entries_of(stamped.headers, failure_stamp).value.empty()) {
            append(stamped, failure_stamp, entry_with(failure_stamp, first));
        }
        stamp_error(stamped, attempt.error);
        append(stamped, failure_stamp, entry_with(failure_stamp, attempt.transport));
        stamp_delay(stamped, std::chrono::milliseconds{0});
        stamp_redelivery(stamped, 0, attempt.time);
        return fitted(envelope, std::move(stamped));
    }

    [[nodiscard]] Content for_forwarding(const Envelope& envelope, const MessageFormat& from) const override {
        return fitted(envelope, {adopted_headers(envelope, from), snake_case_});
    }

private:
    /// A message of another format needs the `type` header, and from here on its history is in stamps.
    static Headers adopted_headers(const Envelope& envelope, const MessageFormat& from) {
        Headers headers = from.portable_headers(envelope);
        erase_header_history(headers);
        if (!headers.contains("type")) {
            headers.set("type", from.type_of(envelope));
        }
        return headers;
    }

    static Content fitted(const Envelope& envelope, StampedHeaders stamped) {
        fit_errors(stamped);
        return {envelope.body(), std::move(stamped.headers), envelope.properties()};
    }

    messenger::TypeFrom type_from_;
    std::string bus_name_;
    bool snake_case_;
};

} // namespace

std::unique_ptr<const MessageFormat> make_symfony_codec(messenger::TypeFrom type_from, std::string bus_name,
                                                        bool snake_case_stamps) {
    return std::make_unique<SymfonyCodec>(std::move(type_from), std::move(bus_name), snake_case_stamps);
}

messenger::History stamped_history(const Headers& headers) {
    messenger::History history = origin_in(headers);
    if (const JsonDocument failures = entries_of(headers, failure_stamp); !failures.value.empty()) {
        history.original_transport = text_in(failures.value.front(), failure_stamp.field);
    }
    if (const JsonDocument redeliveries = entries_of(headers, redelivery_stamp); !redeliveries.value.empty()) {
        history.retry_count = last_retry_count(redeliveries.value);
        history.failed_at = text_in(redeliveries.value.back(), "redeliveredAt");
    }
    if (const JsonDocument errors = entries_of(headers, error_stamp); !history.error && !errors.value.empty()) {
        history.error = {text_in(errors.value.back(), "exceptionClass"),
                         text_in(errors.value.back(), error_stamp.field)};
    }
    return history;
}

Headers without_failure_marks(const Envelope& failed) {
    Headers headers = resendable_headers(failed);
    for (const StampClass& stamp : {delay_stamp, redelivery_stamp, failure_stamp, message_id_stamp}) {
        headers.erase(stamp.header());
    }
    erase_origin(headers);
    StampedHeaders stamped{std::move(headers), false};
    fit_errors(stamped);
    headers = std::move(stamped.headers);
    if (!fit_a_broker(headers)) { // a message that was sent at the limit has no room even for the short form
        Headers without_errors = headers;
        if (without_errors.erase(error_stamp.header()) && fit_a_broker(without_errors)) {
            headers = std::move(without_errors);
        }
    }
    return headers;
}

} // namespace consoomer::detail::messaging
