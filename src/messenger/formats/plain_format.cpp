#include "plain_format.hpp"

#include "cloud_event_reader.hpp"
#include "header_history.hpp"
#include "json_body.hpp"
#include "message_type.hpp"
#include "resending.hpp"

#include <consoomer/detail/text.hpp>

#include <utility>

namespace consoomer::detail::messaging {

namespace {

TypeName plain_type(std::string given, const Envelope& envelope) {
    if (!given.empty()) {
        return given;
    }
    if (const auto& property = envelope.properties().type; property && !property->empty()) {
        return TypeName::in_envelope(*property);
    }
    if (const auto header = envelope.headers().text("type"); header && !header->empty()) {
        return TypeName::in_envelope(*header);
    }
    return first_routing_key(envelope).value_or("");
}

class PlainFormat final : public HeaderHistoryFormat {
public:
    explicit PlainFormat(messenger::TypeFrom type_from) : type_from_{std::move(type_from)} {}

    [[nodiscard]] MessageInfo read(const Envelope& envelope) const override {
        refuse_packed(envelope.headers());
        return {plain_type(given_type(type_from_, envelope), envelope), retry_count_in(envelope.headers()),
                moved_event(envelope)};
    }

    [[nodiscard]] std::shared_ptr<const void> decode(const Envelope& envelope, const Handler& handler) const override {
        return is_moved_event(envelope) ? decode_event(envelope, handler) : decode_payload(envelope.body(), handler);
    }

    [[nodiscard]] std::string type_of(const Envelope& envelope) const override {
        return std::string{plain_type(given_type_if_any(type_from_, envelope), envelope).text()};
    }

    [[nodiscard]] Content encode(const Dispatch& dispatch) const override { return plain_content(dispatch); }

    [[nodiscard]] Headers portable_headers(const Envelope& envelope) const override {
        return headers_with_type(envelope, type_of(envelope));
    }

    [[nodiscard]] Content for_forwarding(const Envelope& envelope, const MessageFormat& from) const override {
        return {envelope.body(), from.portable_headers(envelope), envelope.properties()};
    }

private:
    messenger::TypeFrom type_from_;
};

} // namespace

std::unique_ptr<const MessageFormat> make_plain_format(messenger::TypeFrom type_from) {
    return std::make_unique<PlainFormat>(std::move(type_from));
}

Content plain_content(const Dispatch& dispatch) {
    Content content{
        .headers = dispatch.stamps->headers,
        .properties = {.content_type = std::string{dispatch.content_type}, .type = std::string{dispatch.type}}};
    try {
        content.body = dispatch.message != nullptr ? encode_json(*dispatch.message) : std::string{dispatch.encoded};
    } catch (const InvalidArgument& error) {
        throw InvalidArgument{"cannot dispatch this " + in_quotes(dispatch.type) + ": " + error.what()};
    }
    return content;
}

} // namespace consoomer::detail::messaging
