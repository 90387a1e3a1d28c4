#include "outbox_row.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/trace_scope.hpp"
#include <consoomer/detail/publish/outgoing.hpp>

namespace consoomer::sql::detail {

namespace {

// Rows outlive a release, so these are fixed. The first three are those of a message that a worker has parked.
constexpr const char* set_aside_time_header = "X-Consoomer-Failed-At";
constexpr const char* set_aside_error_header = "X-Consoomer-Error";
constexpr const char* set_aside_class_header = "X-Consoomer-Error-Class";
constexpr const char* set_aside_route_header = "X-Consoomer-Outbox-Route";

bool fits_a_column(std::string_view text) {
    return !text.empty() && text.size() <= consoomer::detail::longest_name && is_utf8(text) &&
           text.find('\0') == std::string_view::npos;
}

std::string column_for(std::string_view what, const std::string& name) {
    if (!fits_a_column(name)) {
        throw InvalidArgument{std::string{what} + ' ' + in_quotes(name) +
                              " must be 1 to 255 bytes of UTF-8, without NUL"};
    }
    return name;
}

/// What a transport would send, after the checks that hold whatever its options are.
consoomer::detail::Outgoing as_sent(const Envelope& envelope) {
    consoomer::Options any_transport;
    any_transport.connection.user.clear();
    any_transport.consume.max_body_bytes = 0;
    const auto* address = envelope.stamp<AmqpStamp>();
    const AmqpStamp key_only{.routing_key = address != nullptr ? address->routing_key : std::nullopt};
    return consoomer::detail::SendPlan{any_transport}.message(envelope.with(key_only).with(DelayStamp{}));
}

std::chrono::milliseconds checked_delay(const Envelope& envelope, const Properties& properties) {
    const auto* stamp = envelope.stamp<DelayStamp>();
    if (stamp == nullptr || stamp->delay.count() <= 0) {
        return {};
    }
    if (stamp->delay > consoomer::detail::longest_ttl) {
        throw InvalidArgument{"a DelayStamp may be ten years at most"};
    }
    if (properties.expiration) {
        throw InvalidArgument{"a message cannot have both a delay and an expiration, which would cut the delay short"};
    }
    return stamp->delay;
}

/// With the columns laid over what the headers say.
StoredMessage content_of(const OutboxRow& row) {
    StoredMessage message = decode(row.columns);
    if (!row.message_id.empty()) {
        message.properties.message_id = row.message_id;
    }
    if (!row.routing_key.empty()) {
        message.routing_key = row.routing_key;
    }
    return message;
}

RoutedEnvelope routed(StoredMessage message, const OutboxRow& route) {
    if (message.headers.contains(raw_headers_header)) {
        throw InvalidArgument{"the row's column headers is not a JSON object"};
    }
    const auto delay = consoomer::detail::dsn::to_number<std::int64_t>(route.delay_ms);
    if (!delay) {
        throw InvalidArgument{"the row's column delay_ms is not an integer"};
    }
    Envelope envelope{std::move(message.body), std::move(message.headers), std::move(message.properties)};
    const AmqpStamp address{.routing_key = std::move(message.routing_key),
                            .mandatory = route.mandatory.empty() ? std::nullopt : std::optional{route.mandatory == "1"},
                            .queue = route.queue.empty() ? std::nullopt : std::optional{route.queue}};
    if (address.routing_key || address.mandatory || address.queue) {
        envelope = envelope.with(address);
    }
    if (*delay > 0) {
        envelope = envelope.with(DelayStamp{std::chrono::milliseconds{*delay}});
    }
    return {route.transport, std::move(envelope)};
}

} // namespace

NewOutboxRow outbox_row_for(const RoutedEnvelope& message) {
    const Envelope traced =
        consoomer::detail::traced_send({}, {}, message.envelope, [](Envelope same) { return same; });
    const consoomer::detail::Outgoing sent = as_sent(traced);
    Properties properties = sent.properties();
    if (properties.message_id.value_or("").empty()) {
        properties.message_id = new_message_id();
    }
    NewOutboxRow made{.message_id = *properties.message_id};
    OutboxRow& row = made.row;
    row.delay_ms = std::to_string(checked_delay(traced, properties).count());
    if (!message.transport.empty()) {
        row.transport = column_for("the transport's name", message.transport);
    }
    if (const auto* address = traced.stamp<AmqpStamp>()) {
        row.queue = address->queue ? column_for("the queue's name", *address->queue) : "";
        row.mandatory = address->mandatory ? (*address->mandatory ? "1" : "0") : "";
    }
    // An id or a key that its column cannot hold stays in the headers.
    if (fits_a_column(made.message_id)) {
        row.message_id = *std::exchange(properties.message_id, std::nullopt);
    }
    Envelope rest{traced.body(), sent.headers(), std::move(properties)};
    if (sent.own_key && fits_a_column(*sent.own_key)) {
        row.routing_key = *sent.own_key;
    } else if (sent.own_key) {
        rest = rest.with(AmqpStamp{.routing_key = *sent.own_key});
    }
    if (const auto* priority = traced.stamp<PriorityStamp>()) {
        rest = rest.with(*priority);
    }
    if (rest.headers().contains(raw_headers_header)) {
        throw InvalidArgument{"header " + in_quotes(raw_headers_header) + " has a reserved name; rename it"};
    }
    row.columns = encode(rest);
    return made;
}

RoutedEnvelope message_in(const OutboxRow& row) {
    StoredMessage message = content_of(row);
    if (message.properties.message_id.value_or("").empty()) {
        throw InvalidArgument{"the row's message_id is empty, so a duplicate of it could not be recognised"};
    }
    // `decode` passes on a body that is not what the row says. The header can also be the message's own.
    if (message.headers.contains(encoding_header) && !message.body.empty() && message.body == row.columns.body &&
        decode_headers(row.columns.headers).text(encoding_header) == "base64") {
        throw InvalidArgument{"the row's headers say that its body is base64, and it is not"};
    }
    return routed(std::move(message), row);
}

Columns as_set_aside(const OutboxRow& row, std::string_view error_class, std::string_view error, Seconds now) {
    StoredMessage message = content_of(row);
    Headers& headers = message.headers;
    headers.set(set_aside_time_header, consoomer::detail::format_utc(now) + 'Z');
    headers.set(set_aside_class_header, error_class);
    headers.set(set_aside_error_header, error);
    headers.set(set_aside_route_header, Table{{"transport", row.transport},
                                              {"queue", row.queue},
                                              {"mandatory", row.mandatory},
                                              {"delay_ms", row.delay_ms}});
    return encode(Envelope{std::move(message.body), std::move(headers), std::move(message.properties)}.with(
        AmqpStamp{.routing_key = std::move(message.routing_key)}));
}

RoutedEnvelope message_set_aside(const Envelope& envelope) {
    const Field* header = envelope.headers().find(set_aside_route_header);
    const Table* route = header != nullptr ? header->get_if<Table>() : nullptr;
    if (route == nullptr) {
        throw InvalidArgument{"no relay has set this message aside; use Outbox::add for it"};
    }
    const auto* address = envelope.stamp<AmqpStamp>();
    StoredMessage message{{envelope.body(), envelope.headers(), envelope.properties()},
                          {},
                          address != nullptr ? address->routing_key : std::nullopt};
    for (const char* name :
         {set_aside_time_header, set_aside_class_header, set_aside_error_header, set_aside_route_header}) {
        message.headers.erase(name);
    }
    const auto column = [route](std::string_view name) { return std::string{route->text(name).value_or("")}; };
    return routed(std::move(message), {.transport = column("transport"),
                                       .queue = column("queue"),
                                       .mandatory = column("mandatory"),
                                       .delay_ms = column("delay_ms")});
}

} // namespace consoomer::sql::detail
