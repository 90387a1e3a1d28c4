#include "cloud_events_format.hpp"

#include "cloud_event_reader.hpp"
#include "header_history.hpp"
#include "message_type.hpp"
#include "plain_format.hpp"
#include "resending.hpp"

#include "common/utc_time.hpp"
#include <consoomer/detail/publish/message_ids.hpp>

#include <algorithm>
#include <random>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// Later versions of the binding also allow an underscore, but every reader knows the colon.
std::string attribute_header(std::string_view attribute) {
    return "cloudEvents:" + std::string{attribute};
}

/// With no state that a forked process would share.
std::string new_event_id() {
    thread_local std::random_device device;
    std::uniform_int_distribution<std::uint64_t> bits;
    const MessageIds::Text id = MessageIds{bits(device), bits(device)}.of(0);
    return {id.begin(), id.end()};
}

void add_if_missing(Headers& headers, std::string_view attribute, std::string value) {
    if (std::ranges::none_of(headers, [&](const TableEntry& entry) { return attribute_in(entry.name) == attribute; })) {
        headers.set(attribute_header(attribute), std::move(value));
    }
}

class CloudEventsFormat final : public HeaderHistoryFormat {
public:
    CloudEventsFormat(messenger::TypeFrom type_from, std::string source)
        : type_from_{std::move(type_from)}, source_{std::move(source)} {}

    [[nodiscard]] MessageInfo read(const Envelope& envelope) const override {
        refuse_packed(envelope.headers());
        auto event = std::make_shared<const messenger::CloudEvent>(read_event(envelope));
        std::string type = given_type(type_from_, envelope);
        if (type.empty()) {
            type = event->type;
        }
        return {std::move(type), retry_count_in(envelope.headers()), std::move(event)};
    }

    [[nodiscard]] std::shared_ptr<const void> decode(const Envelope& envelope, const Handler& handler) const override {
        return decode_event(envelope, handler);
    }

    [[nodiscard]] std::string type_of(const Envelope& envelope) const override {
        const std::string type = given_type_if_any(type_from_, envelope);
        return type.empty() ? event_type_of(envelope) : type;
    }

    [[nodiscard]] Content encode(const Dispatch& dispatch) const override {
        Content content = plain_content(dispatch);
        Headers headers;
        for (const TableEntry& header : content.headers) {
            const auto attribute = attribute_in(header.name);
            if (attribute == "type" || attribute == "datacontenttype") {
                throw InvalidArgument{"a HeaderStamp cannot set the attribute '" + *attribute +
                                      "', which comes from the type's declaration"};
            }
            headers.set(attribute ? attribute_header(*attribute) : header.name, header.value);
        }
        add_required(headers, std::string{dispatch.type}, new_event_id());
        const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
        add_if_missing(headers, "time", format_utc(now) + 'Z');
        try {
            content.properties.message_id = read_event(Envelope{{}, headers, content.properties}).id;
        } catch (const DecodeError& error) {
            throw InvalidArgument{std::string{"check the event_source and the HeaderStamps: "} + error.what()};
        }
        content.headers = std::move(headers);
        return content;
    }

    [[nodiscard]] Headers portable_headers(const Envelope& envelope) const override {
        Headers headers = headers_with_type(envelope, type_of(envelope));
        if (why_undecodable(envelope).empty()) {
            headers.set(std::string{moved_event_header}, true);
        }
        return headers;
    }

    /// A message of another format becomes an event in the binary mode.
    [[nodiscard]] Content for_forwarding(const Envelope& envelope, const MessageFormat& from) const override {
        Content content{envelope.body(), from.portable_headers(envelope), envelope.properties()};
        if (!is_structured_event(envelope)) {
            const std::string id = content.properties.message_id.value_or("");
            add_required(content.headers, from.type_of(envelope), id.empty() ? new_event_id() : id);
        }
        return content;
    }

private:
    void add_required(Headers& headers, std::string type, std::string id) const {
        add_if_missing(headers, "specversion", "1.0");
        add_if_missing(headers, "type", std::move(type));
        add_if_missing(headers, "source", source_);
        add_if_missing(headers, "id", std::move(id));
    }

    messenger::TypeFrom type_from_;
    std::string source_;
};

} // namespace

std::unique_ptr<const MessageFormat> make_cloud_events_format(messenger::TypeFrom type_from, std::string source) {
    return std::make_unique<CloudEventsFormat>(std::move(type_from), std::move(source));
}

} // namespace consoomer::detail::messaging
