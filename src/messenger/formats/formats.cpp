#include "formats.hpp"

#include "cloud_event_reader.hpp"
#include "cloud_events_format.hpp"
#include "death_history.hpp"
#include "header_history.hpp"
#include "message_type.hpp"
#include "php_envelope.hpp"
#include "php_format.hpp"
#include "php_names.hpp"
#include "plain_format.hpp"
#include "resending.hpp"
#include "signatures.hpp"
#include "signed_format.hpp"
#include "symfony_codec.hpp"
#include "unpacking.hpp"

#include <consoomer/blob_store.hpp>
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

bool is_failure_transport(const std::string& name, const messenger::Config& config) {
    return name == config.failure_transport ||
           std::ranges::find(config.transports, name, &messenger::TransportConfig::failure_transport) !=
               config.transports.end();
}

messenger::History symfony_history(const Envelope& envelope) {
    return is_php_envelope(envelope.body()) ? php_history(envelope) : stamped_history(envelope.headers());
}

/// Its signature cannot be renewed, so it can go back only with its stamps as they are, as after it was set aside.
void keep_stamps(Content& fresh, const Envelope& failed, Signature signature) {
    Headers headers = resendable_headers(failed);
    erase_origin(headers);
    const Envelope unmarked{failed.body(), headers};
    if (!symfony_history(unmarked).original_transport.empty()) {
        if (has_claim_check(failed)) {
            throw InvalidArgument{"the message is signed, and cannot be signed again without its body, which is in a "
                                  "store; run a worker on the failure transport, or call load_body() first"};
        }
        throw InvalidArgument{signature == Signature::wrong
                                  ? "the message's signature is wrong: it was altered, or signed with another secret"
                                  : "the message is signed, and taking its failure off would break the signature; send "
                                    "it back with a config that has the application's secret"};
    }
    reset_header_history(headers);
    fresh.body = failed.body();
    fresh.headers = std::move(headers);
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
    return with_signatures(transport.format == Format::php
                               ? make_php_format(transport.type_from, config.bus_name)
                               : make_symfony_codec(transport.type_from, config.bus_name, transport.snake_case_stamps),
                           transport, is_failure_transport(transport.name, config));
}

const MessageFormat& format_of(const Envelope& envelope) {
    // Never destroyed, since a worker's thread may still run while the program exits.
    static const MessageFormat* const symfony = make_symfony_codec({}, {}).release();
    static const MessageFormat* const plain = make_plain_format({}).release();
    static const MessageFormat* const php = make_php_format({}, {}).release();
    if (is_php_envelope(envelope.body())) {
        return *php;
    }
    return envelope.headers().contains("type") && !has_header_history(envelope.headers()) ? *symfony : *plain;
}

bool is_all_symfony(const messenger::Config& config) {
    return std::ranges::all_of(config.transports, [](const messenger::TransportConfig& transport) {
        return is_symfonys(transport.format) && !transport.type_from;
    });
}

std::string checked_type_name(const messenger::Config& config, std::string_view name) {
    if (is_all_symfony(config) || is_class_name(name)) {
        return checked_type_header(name);
    }
    if (name.empty() || name.size() > longest_name || !is_utf8(name)) {
        throw InvalidArgument{in_quotes(name) + " cannot be a type's name, which is 1 to 255 bytes of UTF-8"};
    }
    return std::string{name};
}

Envelope with_fresh_count_signed(const Envelope& failed, const messenger::Signing& signing) {
    if (failed.headers().contains(packed_header)) {
        return with_fresh_count_signed(unpacked(failed), signing);
    }
    Content content{is_php_envelope(failed.body()) ? php_body_without_failure_marks(failed.body()) : failed.body(),
                    without_failure_marks(failed), failed.properties()};
    reset_header_history(content.headers);
    content.properties.expiration.reset();
    content.properties.user_id.reset();
    if (breaks_signature(content, failed)) {
        const Signature signature = check_signature(failed, signing);
        if (signature == Signature::of_body || signature == Signature::of_message) {
            sign(content, signing, signature);
        } else {
            keep_stamps(content, failed, signature);
        }
    }
    const Envelope fresh{std::move(content.body), std::move(content.headers), std::move(content.properties)};
    auto key = first_routing_key(failed);
    return key ? fresh.with(AmqpStamp{.routing_key = std::move(key)}) : fresh;
}

Headers headers_with_history(const Envelope& envelope) {
    const messenger::History history = messenger::history_of(envelope);
    Headers headers = envelope.headers();
    write_header_history(headers, history);
    headers.set(std::string{recorded_type_header}, history.type);
    return headers;
}

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

// A message that has moved between formats has both kinds of history, and that in headers is the later one.

History history_of(const Envelope& envelope) {
    History history = detail::messaging::symfony_history(envelope);
    detail::messaging::read_header_history(envelope.headers(), history);
    detail::messaging::read_death_history(envelope.headers(), history);
    if (history.type.empty()) {
        history.type = detail::messaging::evident_type(envelope);
    }
    return history;
}

Envelope with_fresh_count(const Envelope& failed) {
    return detail::messaging::with_fresh_count_signed(failed, {});
}

} // namespace consoomer::messenger
