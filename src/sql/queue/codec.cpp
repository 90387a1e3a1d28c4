#include "codec.hpp"

#include "header_json.hpp"

#include "common/base64.hpp"
#include <consoomer/detail/publish/message_ids.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/messenger/stamps.hpp>
#include <consoomer/sql/row.hpp>

#include <openssl/rand.h>

#include <array>
#include <utility>

namespace consoomer::sql::detail {

namespace {

using consoomer::detail::EnvelopeAccess;
using consoomer::detail::is_utf8;

constexpr const char* content_type_header = "Content-Type";
/// Holds all that Symfony's columns have no place for. A reader passes over the keys that it does not know.
constexpr const char* properties_header = "X-Consoomer-Properties";
/// The headers' types lie one level down in it.
constexpr std::size_t deepest_property = deepest_header + 1;

constexpr std::array<std::pair<const char*, std::optional<std::string> Properties::*>, 7> text_properties{{
    {"message_id", &Properties::message_id},
    {"correlation_id", &Properties::correlation_id},
    {"reply_to", &Properties::reply_to},
    {"content_encoding", &Properties::content_encoding},
    {"type", &Properties::type},
    {"app_id", &Properties::app_id},
    {"user_id", &Properties::user_id},
}};

Table properties_to_keep(const Envelope& envelope) {
    Properties properties = envelope.properties();
    if (EnvelopeAccess::properties_as_received(envelope)) { // as on RabbitMQ, these two held for one trip
        properties.expiration.reset();
        properties.user_id.reset();
    }
    Table kept;
    for (const auto& [name, member] : text_properties) {
        if (const auto& value = properties.*member) {
            kept.set(name, *value);
        }
    }
    if (const auto* stamp = envelope.stamp<PriorityStamp>()) {
        if (!std::in_range<std::uint8_t>(stamp->priority)) {
            throw InvalidArgument{"a priority must be from 0 to 255"};
        }
        kept.set("priority", stamp->priority);
    } else if (properties.priority) {
        kept.set("priority", *properties.priority);
    }
    if (properties.timestamp) {
        kept.set("timestamp", *properties.timestamp);
    }
    if (properties.delivery_mode) {
        kept.set("delivery_mode", static_cast<int>(*properties.delivery_mode));
    }
    if (properties.expiration) {
        kept.set("expiration", std::int64_t{properties.expiration->count()});
    }
    return kept;
}

void restore_properties(const Table& kept, Properties& properties) {
    for (const auto& [name, member] : text_properties) {
        if (const auto text = kept.text(name)) {
            properties.*member = *text;
        }
    }
    if (const auto priority = kept.integer("priority")) {
        properties.priority = static_cast<std::uint8_t>(*priority);
    }
    if (const auto seconds = kept.integer("timestamp")) {
        properties.timestamp = Timestamp{static_cast<std::uint64_t>(*seconds)};
    } else if (const Field* field = kept.find("timestamp");
               field != nullptr && field->get_if<std::uint64_t>() != nullptr) {
        properties.timestamp = Timestamp{*field->get_if<std::uint64_t>()};
    }
    if (const std::int64_t mode = kept.integer("delivery_mode").value_or(0); mode == 1 || mode == 2) {
        properties.delivery_mode = static_cast<DeliveryMode>(mode);
    }
    if (const auto milliseconds = kept.integer("expiration")) {
        properties.expiration = std::chrono::milliseconds{*milliseconds};
    }
}

void keep_route(const Envelope& envelope, Table& kept) {
    if (const auto* first = envelope.stamp<ReceivedStamp>();
        first != nullptr && !(first->exchange.empty() && first->routing_key.empty())) {
        kept.set("exchange", first->exchange);
        kept.set("routing_key", first->routing_key);
    }
    if (const auto* address = envelope.stamp<AmqpStamp>(); address != nullptr && address->routing_key) {
        kept.set("routing_key", *address->routing_key);
    }
}

/// A message's own header must not be read as one of the row's.
void keep_namesakes(Headers& headers, Table& kept) {
    for (const char* name : {encoding_header, properties_header}) {
        if (const Field* own = headers.find(name)) {
            kept.set(name, *own);
            headers.erase(name);
        }
    }
}

void restore_headers(const Table& kept, Headers& headers) {
    for (const char* name : {encoding_header, properties_header}) {
        if (const Field* own = kept.find(name)) {
            headers.set(name, *own);
        }
    }
    if (const Field* types = kept.find("header_types"); types != nullptr && types->get_if<Table>() != nullptr) {
        headers = with_types(headers, *types->get_if<Table>());
    }
}

/// PostgreSQL's encode(), MySQL's TO_BASE64() and MIME encoders break their lines.
std::optional<std::string> from_base64_lines(const std::string& text) {
    if (text.find('\n') == std::string::npos) {
        return consoomer::detail::from_base64(text);
    }
    std::string joined = text;
    std::erase_if(joined, [](char c) { return c == '\n' || c == '\r'; });
    return consoomer::detail::from_base64(joined);
}

Table take_kept(Headers& headers) {
    const auto text = headers.text(properties_header);
    auto kept = text ? from_json_object(*text, deepest_property) : std::nullopt;
    if (!kept) {
        return {};
    }
    headers.erase(properties_header);
    return std::move(*kept);
}

} // namespace

std::string new_message_id() {
    std::array<std::uint64_t, 2> random{};
    if (RAND_bytes(reinterpret_cast<unsigned char*>(random.data()), sizeof random) != 1) {
        throw Error{"OpenSSL has no random bytes for a message id", {.retryable = true}};
    }
    const auto id = consoomer::detail::MessageIds{random[0], random[1]}.of(0);
    return {id.data(), id.size()};
}

Columns encode(const Envelope& envelope, std::string_view spare_id) {
    const std::string& body = envelope.body();
    check_size(body);
    Headers headers = envelope.headers();
    Table kept = properties_to_keep(envelope);
    if (!spare_id.empty() && !envelope.properties().message_id) {
        kept.set("message_id", spare_id);
    }
    keep_route(envelope, kept);
    if (Table types = lost_types(headers); !types.empty()) {
        kept.set("header_types", std::move(types));
    }
    keep_namesakes(headers, kept);
    const auto& content_type = envelope.properties().content_type;
    if (headers.contains(content_type_header)) {
        kept.set("content_type", content_type ? Field{*content_type} : Field{});
    } else if (content_type) {
        headers.set(content_type_header, *content_type);
    }
    if (!kept.empty()) {
        headers.set(properties_header, to_json_object(kept, deepest_property));
    }
    const bool is_text = body.find('\0') == std::string::npos && is_utf8(body);
    if (!is_text) {
        headers.set(encoding_header, "base64");
    }
    return {is_text ? body : consoomer::detail::to_base64(body), to_json_object(headers)};
}

Headers decode_headers(std::string_view column) {
    auto headers = from_json_object(column);
    if (headers) {
        return std::move(*headers);
    }
    return Headers{{std::string{raw_headers_header}, column}};
}

StoredMessage decode(Columns columns) {
    StoredMessage message{{.body = std::move(columns.body), .headers = decode_headers(columns.headers)}, {}, {}};
    Headers& headers = message.headers;
    const Table kept = take_kept(headers);
    if (kept.contains("content_type")) { // the header of that name is the message's own
        message.properties.content_type = kept.text("content_type");
    } else if (const auto content_type = headers.text(content_type_header)) {
        message.properties.content_type = *content_type;
        headers.erase(content_type_header);
    }
    if (headers.text(encoding_header) == "base64") {
        if (auto bytes = from_base64_lines(message.body)) {
            message.body = std::move(*bytes);
            headers.erase(encoding_header);
        }
    }
    restore_properties(kept, message.properties);
    restore_headers(kept, headers);
    message.exchange = kept.text("exchange").value_or("");
    message.routing_key = kept.text("routing_key");
    return message;
}

std::string type_to_filter_by(const StoredMessage& message) {
    return starts_like_php(message.body) ? messenger::history_of(Envelope{message.body}).type
                                         : std::string{message.headers.text("type").value_or("")};
}

Envelope envelope_of(Columns columns) {
    StoredMessage message = decode(std::move(columns));
    const Envelope envelope{std::move(message.body), std::move(message.headers), std::move(message.properties)};
    return message.routing_key ? envelope.with(AmqpStamp{.routing_key = message.routing_key}) : envelope;
}

} // namespace consoomer::sql::detail
