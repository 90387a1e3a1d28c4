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
    /// A case that JSON represents by its name.
    EnumCase(const char* case_name) : name{case_name}, value{name} {}
    /// A case of a backed enum. JSON represents it by its value, as Symfony's JSON serializer does.
    EnumCase(std::string case_name, std::string text) : name{std::move(case_name)}, value{std::move(text)} {}
    EnumCase(std::string case_name, std::int64_t number) : name{std::move(case_name)}, value{number} {}

    std::string name;
    std::variant<std::string, std::int64_t> value;
};

struct Property;

/// Says what a JSON value becomes in PHP. Make one with the functions below. The default is a scalar or an array of
/// scalars. A JSON null becomes PHP's null, whatever the type.
struct Type {
    enum class Kind { plain, object, array_with, array_of, date_time, enumeration, uuid };

    Kind kind = Kind::plain;
    std::string class_name{};
    /// For `array_of`, this is a single property without a name.
    std::vector<Property> properties;
    std::vector<EnumCase> cases{};
};

/// One property of a PHP class. You need not list a property that is a scalar or an array of scalars, unless it needs
/// `private_to`.
struct Property {
    std::string name{};
    Type type{};
    /// The parent class that declares the property, if it is private there.
    std::string private_to{};
};

/// A JSON object becomes an instance of that class. PHP sets its properties without calling its constructor.
[[nodiscard]] inline Type object(std::string class_name, std::vector<Property> properties = {}) {
    return {Type::Kind::object, std::move(class_name), std::move(properties)};
}

/// A JSON list or object becomes an array whose values all have one type.
[[nodiscard]] inline Type array_of(Type element) {
    return {Type::Kind::array_of, {}, {Property{.type = std::move(element)}}};
}

/// A JSON object becomes an array in which the listed keys have the given types.
[[nodiscard]] inline Type array_with(std::vector<Property> keys) {
    return {Type::Kind::array_with, {}, std::move(keys)};
}

/// RFC 3339 text, such as `2026-01-31T09:30:00+01:00`, becomes a date. The class may also be `DateTime`, or extend one
/// of the two.
[[nodiscard]] inline Type date_time(std::string class_name = "DateTimeImmutable") {
    return {Type::Kind::date_time, std::move(class_name), {}};
}

/// The name of a case becomes that case of the enum. If you list the cases, their values are used instead of their
/// names, both in `dispatch`, which refuses any other value, and for handlers.
[[nodiscard]] inline Type enumeration(std::string class_name, std::vector<EnumCase> cases = {}) {
    return {Type::Kind::enumeration, std::move(class_name), {}, std::move(cases)};
}

/// The usual text of a UUID or ULID becomes an object. The class must be from symfony/uid or ramsey/uuid, or extend one
/// from symfony/uid.
[[nodiscard]] inline Type uuid(std::string class_name = R"(Symfony\Component\Uid\Uuid)") {
    return {Type::Kind::uuid, std::move(class_name), {}};
}

/// Returns the properties of a message in PHP's own format as JSON text, or nothing if the body is in another format. A
/// string that is not UTF-8 becomes `{"base64": "..."}`, and a float that is not finite becomes `"INF"`, `"-INF"` or
/// `"NAN"`. It does not check a signature.
///
/// Throws `DecodeError` if the body is malformed or exceeds a limit, or if the message contains itself.
[[nodiscard]] CONSOOMER_API std::optional<std::string> message_as_json(const Envelope& envelope);

} // namespace consoomer::messenger::php
