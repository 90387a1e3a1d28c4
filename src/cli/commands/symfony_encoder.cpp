#include "symfony_encoder.hpp"

#include <algorithm>
#include <utility>

namespace consoomer::cli {
namespace {

/// The bus does not look into it.
struct JsonText {
    std::string text;
};

struct JsonTextCodec {
    static std::string encode(const JsonText& message) { return message.text; }
    static JsonText decode(std::string_view body) { return {std::string{body}}; }
    static std::string_view content_type() { return "application/json"; }
};

bool is_in_php_format(const Envelope& envelope) {
    return !messenger::history_of(Envelope{envelope.body()}).type.empty();
}

} // namespace

void require_format(std::optional<messenger::Format> application_format, const Envelope& message) {
    if (!application_format) {
        return;
    }
    if (const bool wants_php = *application_format == messenger::Format::php; wants_php != is_in_php_format(message)) {
        throw InvalidArgument{wants_php ? "the destination has PHP's own format and the message does not, so Symfony "
                                          "would delete it"
                                        : "the message is in PHP's own format and the destination has JSON, so "
                                          "Symfony would delete it"};
    }
}

std::optional<SymfonyEncoder> SymfonyEncoder::if_needed(Resolver& resolver, const Target& target,
                                                        const Envelope& model) {
    const auto& transports = resolver.transports();
    const auto found = std::ranges::find(transports, target.transport, &messenger::TransportConfig::name);
    if (found == transports.end() || target.set_aside ||
        (found->format != messenger::Format::php && !found->signing.all_types)) {
        return std::nullopt;
    }
    return SymfonyEncoder{*resolver.bus(), target.transport, model,
                          target.application_format.has_value() || found->signing.all_types};
}

SymfonyEncoder::SymfonyEncoder(const messenger::Bus& bus, const std::string& transport, Envelope model,
                               bool is_required)
    : bus_{bus}, model_{std::move(model)}, is_required_{is_required} {
    const auto type = model_.headers().text("type");
    if (!type) {
        no_class_ = R"(PHP needs the message's class; add -H 'type=App\Message\Name')";
        return;
    }
    try {
        bus_.declare<JsonText>(*type, JsonTextCodec{}).route_to(transport);
    } catch (const InvalidArgument& error) {
        no_class_ = error.what();
    }
}

Envelope SymfonyEncoder::encode(std::string body) const {
    if (Envelope given = model_.with_body(body); is_in_php_format(given)) {
        return given;
    }
    if (!no_class_.empty()) {
        throw InvalidArgument{no_class_};
    }
    Headers headers = model_.headers();
    headers.erase("type");
    const Envelope encoded = bus_.encode(JsonText{std::move(body)}).copies.at(0).envelope;
    for (const auto& [name, value] : encoded.headers()) {
        headers.set(name, value);
    }
    return model_.with_headers(std::move(headers)).with_body(encoded.body());
}

} // namespace consoomer::cli
