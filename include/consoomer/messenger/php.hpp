#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

// For `Format::php`. PHP instantiates every class that a message names, so the classes that `dispatch` writes come from
// these declarations, and never from a message's data.
namespace consoomer::messenger::php {

/// A case of a PHP enum, and the value that stands for it in the message's JSON.
struct EnumCase {
    /// A case that goes by its name.
    EnumCase(const char* case_name) : name{case_name}, value{name} {}
    /// A case of a backed enum, which goes by its value, as it does with Symfony's JSON serializer.
    EnumCase(std::string case_name, std::string text) : name{std::move(case_name)}, value{std::move(text)} {}
    EnumCase(std::string case_name, std::int64_t number) : name{std::move(case_name)}, value{number} {}

    std::string name;
    std::variant<std::string, std::int64_t> value;
};

struct Property;

/// What a JSON value becomes in PHP. Make one with the functions below. The default is a scalar, or an array of such.
/// A JSON null is PHP's null, whatever the type.
struct Type {
    enum class Kind { plain, object, array_with, array_of, date_time, enumeration, uuid };

    Kind kind = Kind::plain;
    std::string class_name{};
    /// For `array_of`, one without a name.
    std::vector<Property> properties;
    std::vector<EnumCase> cases{};
};

/// Only a property that is not a scalar or an array of such, or that needs `private_to`, has to be listed.
struct Property {
    std::string name{};
    Type type{};
    /// The parent class that declares the property, if it is private there.
    std::string private_to{};
};

/// An instance of that class, from a JSON object. PHP sets its properties, and does not call its constructor.
[[nodiscard]] inline Type object(std::string class_name, std::vector<Property> properties = {}) {
    return {Type::Kind::object, std::move(class_name), std::move(properties)};
}

/// An array, from a JSON list or object, all of whose values have one type.
[[nodiscard]] inline Type array_of(Type element) {
    return {Type::Kind::array_of, {}, {Property{.type = std::move(element)}}};
}

/// An array, from a JSON object, in which those keys have a type.
[[nodiscard]] inline Type array_with(std::vector<Property> keys) {
    return {Type::Kind::array_with, {}, std::move(keys)};
}

/// From RFC 3339 text, such as `2026-01-31T09:30:00+01:00`. The class may be `DateTime`, or extend either.
[[nodiscard]] inline Type date_time(std::string class_name = "DateTimeImmutable") {
    return {Type::Kind::date_time, std::move(class_name), {}};
}

/// From a case's name. If the cases are listed, then from one's value instead, and `dispatch` refuses any other value;
/// handlers are given the value too.
[[nodiscard]] inline Type enumeration(std::string class_name, std::vector<EnumCase> cases = {}) {
    return {Type::Kind::enumeration, std::move(class_name), {}, std::move(cases)};
}

/// From the usual text of a UUID or ULID. The class is one of symfony/uid or ramsey/uuid, or extends the former's.
[[nodiscard]] inline Type uuid(std::string class_name = R"(Symfony\Component\Uid\Uuid)") {
    return {Type::Kind::uuid, std::move(class_name), {}};
}

/// The message's properties as JSON text, or nothing if the body is not in PHP's own format. A string that is not UTF-8
/// becomes `{"base64": "..."}`, and a float that is not finite `"INF"`, `"-INF"` or `"NAN"`. It checks no signature.
/// Throws `DecodeError` if the body is malformed or passes a limit, or if the message contains itself.
[[nodiscard]] CONSOOMER_API std::optional<std::string> message_as_json(const Envelope& envelope);

} // namespace consoomer::messenger::php
