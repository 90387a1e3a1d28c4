#include "json.hpp"

#include "common/base64.hpp"
#include <consoomer/detail/text.hpp>

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>
#include <type_traits>

namespace consoomer::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Convert {
    Json operator()(const Field& field) const { return std::visit(*this, field.value()); }
    Json operator()(const std::string& text) const { return detail::is_utf8(text) ? Json(text) : (*this)(Bytes{text}); }
    Json operator()(const Bytes& bytes) const { return Json::object({{"base64", detail::to_base64(bytes.data)}}); }
    Json operator()(Timestamp time) const { return time.seconds; }
    Json operator()(Decimal decimal) const { return decimal.signed_value() / std::pow(10.0, decimal.scale); }
    Json operator()(std::nullptr_t) const { return nullptr; }

    /// Whole seconds print as 30, as a DSN has them, and not as 30.0.
    Json operator()(double number) const {
        constexpr double exact_below = 9e15;
        const bool whole = std::abs(number) < exact_below && std::trunc(number) == number;
        return whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
    }

    template <class Number>
        requires std::is_arithmetic_v<Number>
    Json operator()(Number number) const {
        return number;
    }

    Json operator()(const Array& array) const {
        Json json = Json::array();
        for (const Field& element : array) {
            json.push_back((*this)(element));
        }
        return json;
    }

    Json operator()(const Table& table) const {
        Json::object_t json;
        json.reserve(table.size());
        std::set<std::string_view> seen; // the object's own lookup is linear
        for (const auto& [name, value] : table) {
            if (seen.insert(name).second) {
                json.emplace_back(name, (*this)(value));
            }
        }
        return json;
    }
};

} // namespace

std::string to_json(const Field& value, JsonStyle style) {
    // ASCII only, since JSON's own rules would let DEL and the C1 controls through to a terminal.
    constexpr bool ascii = true;
    return Convert{}(value).dump(style == JsonStyle::indented ? 2 : -1, ' ', ascii, Json::error_handler_t::replace);
}

std::string to_text(const Field& value) {
    const auto text = value.text();
    return text ? std::string{*text} : to_json(value);
}

bool is_json_container(const std::string& text) {
    const std::size_t start = text.find_first_not_of(" \t\r\n");
    return start != std::string::npos && (text[start] == '{' || text[start] == '[') && Json::accept(text);
}

void set_body(Table& object, const std::string& body) {
    if (detail::is_utf8(body)) {
        object.set("body", body);
    } else {
        object.set("body", detail::to_base64(body));
        object.set("body_encoding", "base64");
    }
}

Table table_of(const Properties& properties) {
    Table table;
    const auto add = [&table](const char* name, const auto& value) {
        if (value) {
            table.set(name, *value);
        }
    };
    add("content_type", properties.content_type);
    add("content_encoding", properties.content_encoding);
    if (properties.delivery_mode) {
        table.set("delivery_mode", static_cast<int>(*properties.delivery_mode));
    }
    add("priority", properties.priority);
    add("correlation_id", properties.correlation_id);
    add("reply_to", properties.reply_to);
    if (properties.expiration) {
        table.set("expiration", std::int64_t{properties.expiration->count()});
    }
    add("message_id", properties.message_id);
    add("timestamp", properties.timestamp);
    add("type", properties.type);
    add("user_id", properties.user_id);
    add("app_id", properties.app_id);
    return table;
}

} // namespace consoomer::cli
