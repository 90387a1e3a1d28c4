#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The text of PHP's serialize(), with no knowledge of Symfony.
namespace consoomer::detail::messaging {

inline constexpr std::size_t deepest_php_value = 512;
inline constexpr std::size_t most_php_values = 2'000'000;

/// One value of a `PhpDocument`, in which it is followed by the values within it.
struct PhpValue {
    enum class Kind : char {
        null = 'N',
        boolean = 'b',
        integer = 'i',
        real = 'd',
        string = 's',
        array = 'a',
        object = 'O',
        enumeration = 'E',
        /// An object that wrote itself, through the interface Serializable.
        custom = 'C',
        same_object = 'r',
        reference = 'R',
    };
    static constexpr std::uint32_t unknown_target = UINT32_MAX;

    Kind kind = Kind::null;
    bool has_integer_key = false;
    /// How many values it is, with those within it.
    std::uint32_t size = 1;
    /// For a back-reference, the index of the value that it stands for.
    std::uint32_t target = unknown_target;
    /// What a back-reference to it would say; 0 if that is not known.
    std::uint32_t number = 0;
    /// Its key in an array, or its property's name with the prefix that says who may see it.
    std::string_view key{};
    /// A scalar's text, a string's bytes, an object's class, or an enum's `Class:Case`.
    std::string_view text{};
    /// The whole value as it was written, without its key.
    std::string_view source{};

    [[nodiscard]] bool is_back_reference() const { return kind == Kind::same_object || kind == Kind::reference; }
    [[nodiscard]] bool is_object() const {
        return kind == Kind::object || kind == Kind::enumeration || kind == Kind::custom;
    }
    [[nodiscard]] std::string_view class_name() const { return text.substr(0, text.find(':')); }
    /// The key without that prefix.
    [[nodiscard]] std::string_view property_name() const;
    /// What a custom object wrote.
    [[nodiscard]] std::string_view payload() const;
    [[nodiscard]] std::optional<std::int64_t> integer() const;
    [[nodiscard]] std::optional<double> real() const;

    /// An array's elements or an object's properties. A custom object has one if its payload is a serialized value.
    [[nodiscard]] std::vector<const PhpValue*> children() const;
};

/// A parsed value. Its `PhpValue`s live as long as it does.
class PhpDocument {
public:
    /// Throws `DecodeError` unless the text is one value within the limits above. It instantiates nothing.
    explicit PhpDocument(std::string text);
    PhpDocument(const PhpDocument&) = delete;
    PhpDocument& operator=(const PhpDocument&) = delete;
    ~PhpDocument() = default;

    [[nodiscard]] const std::vector<PhpValue>& values() const { return values_; }
    [[nodiscard]] const PhpValue& root() const { return values_.front(); }
    [[nodiscard]] std::size_t index_of(const PhpValue& value) const {
        return static_cast<std::size_t>(&value - values_.data());
    }

    /// The value itself, or the one that a back-reference stands for. A back-reference stays if that cannot be known,
    /// since it counts past a custom object whose payload is opaque.
    [[nodiscard]] const PhpValue& resolved(const PhpValue& value) const {
        return value.target == PhpValue::unknown_target ? value : values_[value.target];
    }

    /// The last property of that name, resolved, if it is of that kind. Otherwise null.
    [[nodiscard]] const PhpValue* property(const PhpValue& object, std::string_view name, PhpValue::Kind kind) const;
    /// Empty unless it is a string.
    [[nodiscard]] std::string_view text_property(const PhpValue& object, std::string_view name) const;

private:
    std::string text_;
    std::vector<PhpValue> values_;
};

// Pieces of such a text.
std::string php_string(std::string_view bytes);
std::string php_integer(std::int64_t number);
/// These two begin a value, which `count` keys and values and a `}` complete.
std::string php_array_start(std::size_t count);
std::string php_object_start(std::string_view class_name, std::size_t count);
/// The key of a property that is private to a class, or with "*", protected.
std::string php_property_key(std::string_view owner, std::string_view name);

} // namespace consoomer::detail::messaging
