#include "cloud_event_reader.hpp"

#include "json_body.hpp"
#include "php_json.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/base64.hpp"
#include "common/utc_time.hpp"
#include <consoomer/detail/text.hpp>

#include <array>
#include <cstdint>
#include <span>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

using messenger::CloudEvent;

constexpr std::array<std::pair<std::string_view, std::string CloudEvent::*>, 8> core_attributes{{
    {"specversion", &CloudEvent::specversion},
    {"id", &CloudEvent::id},
    {"source", &CloudEvent::source},
    {"type", &CloudEvent::type},
    {"subject", &CloudEvent::subject},
    {"time", &CloudEvent::time},
    {"datacontenttype", &CloudEvent::datacontenttype},
    {"dataschema", &CloudEvent::dataschema},
}};
/// The first so many of those.
constexpr std::size_t required_attributes = 4;

std::string* core_attribute(CloudEvent& event, std::string_view name) {
    for (const auto& [known, member] : core_attributes) {
        if (known == name) {
            return &(event.*member);
        }
    }
    return nullptr;
}

void set_attribute(CloudEvent& event, const std::string& name, std::string value) {
    std::string* core = core_attribute(event, name);
    (core != nullptr ? *core : event.extensions[name]) = std::move(value);
}

DecodeError bad_attribute(std::string_view name) {
    return DecodeError{"the CloudEvents attribute " + in_quotes(name) +
                       " is not a text, an integer, a boolean, a time or bytes"};
}

/// In lower case, without parameters.
std::string media_type_of(std::string_view content_type) {
    return dsn::lower_case(dsn::trimmed(content_type.substr(0, content_type.find(';'))));
}

/// Some clients send every text as bytes, so only an extension's bytes count as binary.
std::string canonical_text(const Field& value, std::string_view name, bool is_extension) {
    constexpr std::uint64_t end_of_year_9999 = 253'402'300'799;
    if (const auto text = value.text()) {
        return is_extension && value.get_if<Bytes>() != nullptr ? to_base64(*text) : std::string{*text};
    }
    if (const auto number = value.integer()) {
        return std::to_string(*number);
    }
    if (const bool* flag = value.get_if<bool>()) {
        return *flag ? "true" : "false";
    }
    if (const auto* time = value.get_if<Timestamp>(); time != nullptr && time->seconds <= end_of_year_9999) {
        const std::chrono::seconds since_epoch{static_cast<std::int64_t>(time->seconds)};
        return format_utc(std::chrono::sys_seconds{since_epoch}) + 'Z';
    }
    throw bad_attribute(name);
}

CloudEvent binary_attributes(const Envelope& envelope) {
    CloudEvent event;
    for (const TableEntry& header : envelope.headers()) {
        if (const auto name = attribute_in(header.name); name && header.value.get_if<std::nullptr_t>() == nullptr) {
            set_attribute(event, *name, canonical_text(header.value, *name, core_attribute(event, *name) == nullptr));
        }
    }
    if (const auto& content_type = envelope.properties().content_type) {
        event.datacontenttype = *content_type;
    }
    return event;
}

std::string structured_data(const nlohmann::json& document, std::string_view content_type) {
    const auto data = document.find("data");
    if (const auto encoded = document.find("data_base64"); encoded != document.end() && !encoded->is_null()) {
        if (data != document.end() && !data->is_null()) {
            throw DecodeError{"the CloudEvent has both data and data_base64"};
        }
        auto bytes = encoded->is_string() ? from_base64(encoded->get_ref<const std::string&>()) : std::nullopt;
        if (!bytes) {
            throw DecodeError{"the CloudEvent's data_base64 is not base64"};
        }
        return std::move(*bytes);
    }
    if (data == document.end()) {
        return {};
    }
    const std::string media_type = media_type_of(content_type);
    const bool is_json = media_type.empty() || media_type.ends_with("/json") || media_type.ends_with("+json");
    return !is_json && data->is_string() ? data->get<std::string>() : data->dump();
}

CloudEvent structured_event(const Envelope& envelope) {
    const std::string media_type = media_type_of(envelope.properties().content_type.value_or(""));
    if (media_type != "application/cloudevents+json") {
        throw DecodeError{"the event format " + in_quotes(media_type) +
                          " is not supported; send single events as application/cloudevents+json, or in binary mode"};
    }
    const JsonDocument document = parse_like_php(envelope.body(), "{");
    if (document.value.is_discarded()) {
        throw DecodeError{"the body of a structured CloudEvent is not a JSON object of at most 511 levels"};
    }
    CloudEvent event;
    for (auto member = document.value.begin(); member != document.value.end(); ++member) {
        const std::string name = dsn::lower_case(member.key());
        if (name == "data" || name == "data_base64" || member->is_null()) {
            continue;
        }
        if (!member->is_string() && core_attribute(event, name) != nullptr) {
            throw DecodeError{"the CloudEvents attribute " + in_quotes(name) + " is not a text"};
        }
        set_attribute(event, name, member->is_string() ? member->get<std::string>() : member->dump());
    }
    event.data = structured_data(document.value, event.datacontenttype);
    return event;
}

} // namespace

std::optional<std::string> attribute_in(std::string_view header) {
    if (!header.starts_with('c') && !header.starts_with('C')) {
        return std::nullopt;
    }
    const std::string name = dsn::lower_case(header);
    for (const std::string_view prefix : {"cloudevents:", "cloudevents_", "ce-", "ce_"}) {
        if (name.starts_with(prefix)) {
            return name.substr(prefix.size());
        }
    }
    return std::nullopt;
}

bool is_structured_event(const Envelope& envelope) {
    const auto& content_type = envelope.properties().content_type;
    return content_type && media_type_of(*content_type).starts_with("application/cloudevents");
}

messenger::CloudEvent read_event(const Envelope& envelope) {
    const bool structured = is_structured_event(envelope);
    CloudEvent event = structured ? structured_event(envelope) : binary_attributes(envelope);
    for (const auto& [name, member] : std::span{core_attributes}.first(required_attributes)) {
        if ((event.*member).empty()) {
            throw DecodeError{"it is not a CloudEvent, since it lacks the " +
                              (structured ? "attribute " + in_quotes(name)
                                          : "header " + in_quotes("cloudEvents:" + std::string{name}) +
                                                " and its content type is not application/cloudevents+json")};
        }
    }
    if (event.specversion != "1.0") {
        throw DecodeError{"its CloudEvents specversion is " + in_quotes(event.specversion) + ", and only 1.0 is known"};
    }
    if (!structured) {
        event.data = envelope.body();
    }
    return event;
}

std::string event_type_of(const Envelope& envelope) {
    try {
        return (is_structured_event(envelope) ? structured_event(envelope) : binary_attributes(envelope)).type;
    } catch (const DecodeError&) {
        return {};
    }
}

std::shared_ptr<const void> decode_event(const Envelope& envelope, const Handler& handler) {
    if (!handler.decode && !handler.codec) {
        return nullptr;
    }
    const bool structured = is_structured_event(envelope);
    const std::string unwrapped = structured ? structured_event(envelope).data : std::string{};
    const std::string_view data = structured ? unwrapped : envelope.body();
    // An event may have no data, which suits a type with no fields.
    return decode_payload(data.empty() && !handler.codec ? "{}" : data, handler);
}

} // namespace consoomer::detail::messaging
