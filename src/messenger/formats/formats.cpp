#include "formats.hpp"

#include "resending.hpp"
#include "symfony_codec.hpp"

namespace consoomer::detail::messaging {

std::unique_ptr<const MessageFormat> make_format(const messenger::TransportConfig& /*transport*/,
                                                 const messenger::Config& config) {
    return make_symfony_codec(config.bus_name);
}

const MessageFormat& format_of(const Envelope& /*envelope*/) {
    // Never destroyed, since a worker's thread may still run while the program exits.
    static const MessageFormat* const symfony = make_symfony_codec({}).release();
    return *symfony;
}

std::string checked_type_name(std::string_view name) {
    return checked_class_name(name);
}

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

History history_of(const Envelope& envelope) {
    return detail::messaging::format_of(envelope).history(envelope);
}

Envelope with_fresh_count(const Envelope& failed) {
    detail::Content content = detail::messaging::format_of(failed).with_fresh_count(failed);
    content.properties.expiration.reset();
    content.properties.user_id.reset();
    const Envelope fresh{std::move(content.body), std::move(content.headers), std::move(content.properties)};
    auto key = detail::messaging::first_routing_key(failed);
    return key ? fresh.with(AmqpStamp{.routing_key = std::move(key)}) : fresh;
}

} // namespace consoomer::messenger
