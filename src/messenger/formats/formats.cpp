#include "formats.hpp"

#include "cloud_event_reader.hpp"
#include "cloud_events_format.hpp"
#include "header_history.hpp"
#include "message_type.hpp"
#include "plain_format.hpp"
#include "resending.hpp"
#include "symfony_codec.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

using messenger::Format;

namespace {

/// A routing key is a type only in the plain format, which a message shows once it has failed there.
std::string evident_type(const Envelope& envelope) {
    const Headers& headers = envelope.headers();
    for (const std::string& type : {given_type_if_any({}, envelope), std::string{headers.text("type").value_or("")},
                                    envelope.properties().type.value_or("")}) {
        if (!type.empty()) {
            return type;
        }
    }
    const std::string type = event_type_of(envelope);
    return type.empty() && has_header_history(headers) ? first_routing_key(envelope).value_or("") : type;
}

} // namespace

std::unique_ptr<const MessageFormat> make_format(const messenger::TransportConfig& transport,
                                                 const messenger::Config& config) {
    switch (transport.format) {
    case Format::plain:
        return make_plain_format(transport.type_from);
    case Format::cloud_events:
        return make_cloud_events_format(transport.type_from, config.event_source);
    case Format::php:
    case Format::symfony_json:
        break;
    }
    return make_symfony_codec(transport.type_from, config.bus_name);
}

const MessageFormat& format_of(const Envelope& envelope) {
    // Never destroyed, since a worker's thread may still run while the program exits.
    static const MessageFormat* const symfony = make_symfony_codec({}, {}).release();
    static const MessageFormat* const plain = make_plain_format({}).release();
    return envelope.headers().contains("type") && !has_header_history(envelope.headers()) ? *symfony : *plain;
}

bool is_all_symfony(const messenger::Config& config) {
    return std::ranges::all_of(config.transports, [](const messenger::TransportConfig& transport) {
        return transport.format == Format::symfony_json && !transport.type_from;
    });
}

std::string checked_type_name(const messenger::Config& config, std::string_view name) {
    if (is_all_symfony(config) || is_class_name(name)) {
        return checked_class_name(name);
    }
    if (name.empty() || name.size() > longest_name || !is_utf8(name)) {
        throw InvalidArgument{in_quotes(name) + " cannot be a type's name, which is 1 to 255 bytes of UTF-8"};
    }
    return std::string{name};
}

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

// A message that has moved between formats has both kinds of history, and that in headers is the later one.

History history_of(const Envelope& envelope) {
    History history = detail::messaging::stamped_history(envelope.headers());
    detail::messaging::read_header_history(envelope.headers(), history);
    history.type = detail::messaging::evident_type(envelope);
    return history;
}

Envelope with_fresh_count(const Envelope& failed) {
    if (failed.headers().contains(detail::messaging::packed_header)) {
        throw InvalidArgument{"the message's headers are packed into the first line of its body, so no handler could "
                              "read it; take that line off, and send the rest as a new message"};
    }
    Headers headers = detail::messaging::without_failure_marks(failed);
    detail::messaging::reset_header_history(headers);
    Properties properties = failed.properties();
    properties.expiration.reset();
    properties.user_id.reset();
    const Envelope fresh{failed.body(), std::move(headers), std::move(properties)};
    auto key = detail::messaging::first_routing_key(failed);
    return key ? fresh.with(AmqpStamp{.routing_key = std::move(key)}) : fresh;
}

} // namespace consoomer::messenger
