#include "unpacking.hpp"

#include "php_json.hpp"
#include "resending.hpp"

#include "amqp/config/dsn_text.hpp"

namespace consoomer::detail::messaging {

namespace {

[[noreturn]] void refuse_malformed_packing() {
    throw InvalidArgument{
        "the message's headers are packed into the first line of its body, which cannot be read; take "
        "that line off, and send the rest as a new message"};
}

template <class Number, class... Base>
Number packed_number(std::string_view text, Base... base) {
    const auto number = dsn::to_number<Number>(text, base...);
    if (!number) {
        refuse_malformed_packing();
    }
    return *number;
}

std::string unpacked_text(const nlohmann::json& value) {
    if (value.is_string()) {
        return value.get<std::string>();
    }
    const auto& hex = value.at("hex").get_ref<const std::string&>();
    std::string bytes;
    for (std::size_t at = 0; at < hex.size(); at += 2) {
        bytes += static_cast<char>(packed_number<unsigned char>(std::string_view{hex}.substr(at, 2), 16));
    }
    return bytes;
}

Table unpacked_table(const nlohmann::json& pairs);

Field unpacked_tagged(const nlohmann::json& value) {
    if (value.contains("table")) {
        return unpacked_table(value.at("table"));
    }
    if (value.contains("timestamp")) {
        return Timestamp{value.at("timestamp").get<std::uint64_t>()};
    }
    if (value.contains("float")) {
        return packed_number<double>(value.at("float").get_ref<const std::string&>());
    }
    if (value.contains("decimal")) {
        const std::string_view text = value.at("decimal").get_ref<const std::string&>();
        const std::size_t mark = text.find("e-");
        return Decimal::of(packed_number<std::int32_t>(text.substr(0, mark)),
                           packed_number<std::uint8_t>(mark == std::string_view::npos ? "" : text.substr(mark + 2)));
    }
    return Bytes{unpacked_text(value)};
}

Field unpacked_field(const nlohmann::json& value) {
    if (value.is_array()) {
        Array elements(value.size());
        std::transform(value.begin(), value.end(), elements.begin(), unpacked_field);
        return elements;
    }
    if (value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>())) {
        return value.get<std::uint64_t>();
    }
    if (value.is_number()) {
        return value.is_number_float() ? Field{value.get<double>()} : Field{value.get<std::int64_t>()};
    }
    if (value.is_boolean()) {
        return value.get<bool>();
    }
    return value.is_object() ? unpacked_tagged(value) : value.is_string() ? Field{unpacked_text(value)} : Field{};
}

Table unpacked_table(const nlohmann::json& pairs) {
    std::vector<TableEntry> entries;
    for (const nlohmann::json& pair : pairs) {
        entries.push_back({unpacked_text(pair.at(0)), unpacked_field(pair.at(1))});
    }
    return Table{std::move(entries)};
}

Envelope unpacked_message(const nlohmann::json& all, std::string body) {
    const auto text = [&all](const char* name) {
        return all.contains(name) ? std::optional{unpacked_text(all.at(name))} : std::nullopt;
    };
    Properties properties{.content_type = text("content_type"),
                          .content_encoding = text("content_encoding"),
                          .correlation_id = text("correlation_id"),
                          .reply_to = text("reply_to"),
                          .message_id = text("message_id"),
                          .type = text("type"),
                          .user_id = text("user_id"),
                          .app_id = text("app_id")};
    if (all.contains("priority")) {
        properties.priority = all.at("priority").get<std::uint8_t>();
    }
    if (all.contains("timestamp")) {
        properties.timestamp = Timestamp{all.at("timestamp").get<std::uint64_t>()};
    }
    const Envelope message{std::move(body), unpacked_table(all.at("headers")), std::move(properties)};
    return message.with(AmqpStamp{.routing_key = text("routing_key")});
}

} // namespace

Envelope unpacked(const Envelope& packed) {
    const std::string& body = packed.body();
    const std::size_t end = body.find('\n');
    if (end != std::string::npos) {
        try {
            const JsonDocument line = parse_like_php(std::string_view{body}.substr(0, end), "{");
            Envelope message = unpacked_message(line.value, body.substr(end + 1));
            if (!message.headers().contains(packed_header)) {
                return message;
            }
        } catch (const nlohmann::json::exception&) {
        }
    }
    refuse_malformed_packing();
}

} // namespace consoomer::detail::messaging
