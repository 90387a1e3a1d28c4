#include "php_from_json.hpp"

#include "php_dates.hpp"
#include "php_names.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

namespace consoomer::detail::messaging {

namespace {

using Json = nlohmann::json;
using PhpProperty = messenger::php::Property;
using PhpType = messenger::php::Type;

void check_php_type(PhpType& type);

void check_php_properties(std::vector<PhpProperty>& properties) {
    std::set<std::string_view> names;
    for (PhpProperty& property : properties) {
        if (!names.insert(property.name).second) {
            throw InvalidArgument{"the PHP property " + in_quotes(property.name) + " is listed twice"};
        }
        if (!property.private_to.empty()) {
            property.private_to = checked_class_name(property.private_to);
        }
        check_php_type(property.type);
    }
}

void check_php_type(PhpType& type) {
    using enum PhpType::Kind;
    if (type.kind == object || type.kind == date_time || type.kind == enumeration || type.kind == uuid) {
        type.class_name = checked_class_name(type.class_name);
    }
    if (type.kind == array_of && type.properties.size() != 1) {
        throw InvalidArgument{"an array has one type of element; make it with php::array_of"};
    }
    for (const messenger::php::EnumCase& each : type.cases) {
        if (!is_identifier(each.name)) {
            throw InvalidArgument{in_quotes(each.name) + " cannot be a case of " + in_quotes(type.class_name) +
                                  "; give its name first, and then its value"};
        }
    }
    check_php_properties(type.properties);
}

/// Whether the text has that pattern, in which an `x` stands for one of the digits.
bool has_pattern(std::string_view text, std::string_view pattern, std::string_view digits) {
    return std::ranges::equal(text, pattern, [digits](char c, char wanted) {
        return wanted == 'x' ? digits.find(c) != std::string_view::npos : c == wanted;
    });
}

/// As the libraries keep it: a UUID in lower case, and a ULID in upper case.
std::optional<std::string> canonical_uuid(std::string_view given) {
    std::string text = dsn::lower_case(given);
    if (has_pattern(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", "0123456789abcdef")) {
        return text;
    }
    if (!has_pattern(text, std::string(26, 'x'), "0123456789abcdefghjkmnpqrstvwxyz")) {
        return std::nullopt;
    }
    std::ranges::transform(text, text.begin(), [](char c) { return c < 'a' ? c : static_cast<char>(c - 'a' + 'A'); });
    return text;
}

std::string php_real(double number) {
    if (std::isnan(number)) {
        return "d:NAN;";
    }
    if (std::isinf(number)) {
        return number > 0 ? "d:INF;" : "d:-INF;";
    }
    return fmt::format("d:{};", number);
}

class PhpFromJson {
public:
    std::string write_message(std::string_view class_name, const Json& properties, const PhpType& type) && {
        if (!properties.is_null() && !properties.is_object()) {
            throw InvalidArgument{std::string{"its to_json must give an object, not "} + properties.type_name()};
        }
        text_ = php_object_start(class_name, properties.size());
        write_members(properties, type, true);
        return std::move(text_);
    }

private:
    [[noreturn]] void refuse(std::string_view reason) const {
        constexpr std::size_t most_shown = 8;
        std::string path;
        for (std::size_t index = 0; index < std::min(path_.size(), most_shown); ++index) {
            path.append(index > 0 ? "." : "").append(path_[index]);
        }
        throw InvalidArgument{fmt::format("{} {}", in_quotes(path), reason)};
    }

    void write(const Json& value, const PhpType& type) {
        using enum PhpType::Kind;
        if (++count_ > most_php_values - room_for_stamps || path_.size() + 3 > deepest_php_value) {
            refuse("is past the limit of 509 levels or 1,900,000 values");
        }
        if (value.is_null() || (type.kind == plain && !value.is_structured())) {
            write_scalar(value);
        } else if (type.kind == date_time) {
            write_date(value, type.class_name);
        } else if (type.kind == enumeration) {
            const std::string name = type.class_name + ':' + case_of(value, type);
            text_ += fmt::format("E:{}:\"{}\";", name.size(), name);
        } else if (type.kind == uuid) {
            write_uuid(value, type.class_name);
        } else if (value.is_structured()) {
            text_ +=
                type.kind == object ? php_object_start(type.class_name, value.size()) : php_array_start(value.size());
            write_members(value, type, type.kind == object);
        } else {
            refuse(fmt::format("is declared as an object or array, and is a {}", value.type_name()));
        }
    }

    static const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }

    void write_scalar(const Json& value) {
        if (value.is_null()) {
            text_ += "N;";
        } else if (value.is_boolean()) {
            text_ += value.get<bool>() ? "b:1;" : "b:0;";
        } else if (value.is_string()) {
            text_ += php_string(text_of(value));
        } else if (value.is_binary()) {
            text_ += php_string(std::string{value.get_binary().begin(), value.get_binary().end()});
        } else if (value.is_number_float()) {
            text_ += php_real(value.get<double>());
        } else if (value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>())) {
            refuse("is an integer above 2^63-1");
        } else {
            text_ += php_integer(value.get<std::int64_t>());
        }
    }

    [[nodiscard]] std::string case_of(const Json& value, const PhpType& type) const {
        if (type.cases.empty() && value.is_string() && is_identifier(text_of(value))) {
            return text_of(value);
        }
        for (const messenger::php::EnumCase& each : type.cases) {
            if (std::visit([&value](const auto& wanted) { return value == Json(wanted); }, each.value)) {
                return each.name;
            }
        }
        refuse(fmt::format("must be {} of {}", type.cases.empty() ? "the name of a case" : "one of the declared cases",
                           in_quotes(type.class_name)));
    }

    void write_date(const Json& value, const std::string& class_name) {
        const auto date = value.is_string() ? php_date(class_name, text_of(value)) : std::nullopt;
        if (!date) {
            refuse("must be a time in RFC 3339, such as 2026-01-31T09:30:00Z");
        }
        text_ += *date;
        count_ += 3;
    }

    void write_uuid(const Json& value, const std::string& class_name) {
        const auto text = value.is_string() ? canonical_uuid(text_of(value)) : std::nullopt;
        const bool is_ramsey = class_name.starts_with(R"(Ramsey\)");
        if (!text || (is_ramsey && text->size() != 36)) {
            refuse("must be a UUID with its four hyphens, or for a Ulid, 26 letters and digits");
        }
        const std::string key = is_ramsey ? php_string(class_name.ends_with("FromString") ? "string" : "bytes")
                                          : php_property_key("*", "uid");
        text_ += php_object_start(class_name, 1) + key + php_string(*text) + '}';
        ++count_;
    }

    /// A property goes by its bare name, which PHP matches to the class's own, whoever may see it.
    void write_members(const Json& value, const PhpType& type, bool is_object) {
        const bool alike = type.kind == PhpType::Kind::array_of;
        const PhpProperty undeclared;
        std::int64_t index = 0;
        for (auto member = value.begin(); member != value.end(); ++member, ++index) {
            const std::string& name = path_.emplace_back(value.is_object() ? member.key() : std::to_string(index));
            if (is_object && name.starts_with('\0')) {
                refuse("cannot be the name of a property");
            }
            const auto found =
                alike ? type.properties.begin() : std::ranges::find(type.properties, name, &PhpProperty::name);
            const PhpProperty& property = found != type.properties.end() ? *found : undeclared;
            if (!value.is_object()) {
                text_ += php_integer(index);
            } else {
                text_ += property.private_to.empty() ? php_string(name) : php_property_key(property.private_to, name);
            }
            write(*member, property.type);
            path_.pop_back();
        }
        text_ += '}';
        if (is_object && !value.is_array()) {
            require_all(value, type.properties);
        }
    }

    /// A mistyped name would leave the real property an array, for which PHP would delete the message.
    void require_all(const Json& value, const std::vector<PhpProperty>& properties) {
        for (const PhpProperty& property : properties) {
            if (!value.contains(property.name)) {
                path_.push_back(property.name);
                refuse("is declared as a PHP property, and to_json left it out; write null if it has no value");
            }
        }
    }

    static constexpr std::size_t room_for_stamps = 100'000;

    std::string text_;
    std::size_t count_ = 0;
    /// The keys that lead to the value that is being written.
    std::vector<std::string> path_;
};

} // namespace

PhpType checked_php_type(std::vector<PhpProperty> properties) {
    check_php_properties(properties);
    return messenger::php::object({}, std::move(properties));
}

std::string php_from_json(std::string_view class_name, const Json& properties, const PhpType* declared) {
    const PhpType flat{};
    return PhpFromJson{}.write_message(class_name, properties, declared != nullptr ? *declared : flat);
}

} // namespace consoomer::detail::messaging
