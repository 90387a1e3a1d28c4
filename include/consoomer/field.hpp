#pragma once

#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace consoomer {

/// AMQP's decimal number. Its value is `signed_value()` divided by ten to the power of `scale`.
/// For example, `Decimal::of(-15, 1)` is -1.5.
struct Decimal {
    std::uint8_t scale = 0;
    /// The digits as the 32 bits that are sent, in two's complement.
    std::uint32_t value = 0;

    [[nodiscard]] static constexpr Decimal of(std::int32_t digits, std::uint8_t places) noexcept {
        return {places, static_cast<std::uint32_t>(digits)};
    }
    [[nodiscard]] constexpr std::int32_t signed_value() const noexcept { return static_cast<std::int32_t>(value); }
    bool operator==(const Decimal&) const = default;
};

/// AMQP's byte array, which other clients tell apart from a string.
struct Bytes {
    std::string data{};
    bool operator==(const Bytes&) const = default;
};

/// AMQP's timestamp, which counts whole seconds since the Unix epoch.
struct Timestamp {
    std::uint64_t seconds = 0;
    bool operator==(const Timestamp&) const = default;
};

class Field;
struct TableEntry;

namespace detail {

struct TableAccess;

template <class T>
concept TextLike = std::convertible_to<T, std::string_view> && !std::is_null_pointer_v<std::remove_cvref_t<T>>;

} // namespace detail

using Array = std::vector<Field>;

/// A list of named fields, such as a message's headers or a queue's arguments. It keeps the order in which they were
/// given, and a lookup goes through them one by one.
class CONSOOMER_API Table {
public:
    using const_iterator = std::vector<TableEntry>::const_iterator;

    Table();
    Table(std::initializer_list<TableEntry> entries);
    explicit Table(std::vector<TableEntry> entries);
    Table(const Table& other);
    Table(Table&& other) noexcept;
    Table& operator=(const Table& other);
    Table& operator=(Table&& other) noexcept;
    ~Table();

    /// Returns the field of that name, or null if there is none. The pointer is valid until the table changes.
    [[nodiscard]] const Field* find(std::string_view name) const noexcept;
    /// Returns the field of that name, and throws `InvalidArgument` if there is none.
    [[nodiscard]] const Field& at(std::string_view name) const;
    [[nodiscard]] bool contains(std::string_view name) const noexcept { return find(name) != nullptr; }
    /// Returns the text of a string or byte array field, or nothing if the field is absent or has another type.
    [[nodiscard]] std::optional<std::string_view> text(std::string_view name) const noexcept;
    /// Returns the value of an integer field of any width, or nothing if the field is absent or has another type.
    [[nodiscard]] std::optional<std::int64_t> integer(std::string_view name) const noexcept;

    /// Replaces the field of that name, or adds it at the end if there is none.
    void set(std::string name, Field value);
    /// Removes the field of that name, and returns whether there was one.
    bool erase(std::string_view name);

    [[nodiscard]] std::size_t size() const noexcept;
    [[nodiscard]] bool empty() const noexcept;
    [[nodiscard]] const_iterator begin() const noexcept;
    [[nodiscard]] const_iterator end() const noexcept;

    /// Two tables are equal if they have the same fields, with the same types and in the same order.
    bool operator==(const Table& other) const;

private:
    friend struct detail::TableAccess;

    std::vector<TableEntry> entries_;
};

/// One value of any AMQP field type. An integer keeps the width and sign of the C++ type that it was made from.
class CONSOOMER_API Field {
public:
    using Value = std::variant<std::nullptr_t, bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
                               std::int32_t, std::uint32_t, std::int64_t, std::uint64_t, float, double, Decimal,
                               std::string, Bytes, Timestamp, Array, Table>;

    // Copying and comparing a variant this wide costs seconds to compile, so the library does it once.
    Field() noexcept;
    Field(const Field& other);
    Field(Field&& other) noexcept;
    Field& operator=(const Field& other);
    Field& operator=(Field&& other) noexcept;
    ~Field();

    template <class T>
        requires(!std::same_as<std::remove_cvref_t<T>, Field> && !std::same_as<std::remove_cvref_t<T>, char> &&
                 !detail::TextLike<T> && std::constructible_from<Value, T>)
    Field(T&& value) : value_(std::forward<T>(value)) {} // NOLINT(bugprone-forwarding-reference-overload)
    Field(std::string text) noexcept;
    Field(std::string_view text);
    Field(const char* text);

    /// Returns the value if it has exactly that type, and null otherwise.
    template <class T>
    [[nodiscard]] const T* get_if() const noexcept {
        return std::get_if<T>(&value_);
    }

    /// Returns the value as a variant, which you can pass to `std::visit`.
    [[nodiscard]] const Value& value() const noexcept { return value_; }

    /// Returns the text of a string or byte array, and nothing for other types. The view points into the field.
    [[nodiscard]] std::optional<std::string_view> text() const noexcept {
        if (const auto* string = get_if<std::string>()) {
            return *string;
        }
        if (const auto* bytes = get_if<Bytes>()) {
            return bytes->data;
        }
        return std::nullopt;
    }

    /// Returns the value of an integer of any width, or nothing if it has another type or does not fit. Prefer this to
    /// `get_if`, because clients differ in the widths that they send.
    [[nodiscard]] std::optional<std::int64_t> integer() const noexcept {
        return first_integer<std::int64_t, std::int32_t, std::int16_t, std::int8_t, std::uint64_t, std::uint32_t,
                             std::uint16_t, std::uint8_t>();
    }

    /// Fields of different types are never equal. To ignore the width of integers, compare their `integer()`.
    bool operator==(const Field& other) const;

private:
    template <class T, class... Others>
    [[nodiscard]] std::optional<std::int64_t> first_integer() const noexcept {
        if (const T* number = get_if<T>(); number != nullptr && std::in_range<std::int64_t>(*number)) {
            return static_cast<std::int64_t>(*number);
        }
        if constexpr (sizeof...(Others) > 0) {
            return first_integer<Others...>();
        } else {
            return std::nullopt;
        }
    }

    Value value_;
};

struct TableEntry {
    std::string name{};
    Field value{};
    bool operator==(const TableEntry&) const = default;
};

using Headers = Table;

inline const Field* Table::find(std::string_view name) const noexcept {
    for (const TableEntry& entry : entries_) {
        if (entry.name == name) {
            return &entry.value;
        }
    }
    return nullptr;
}

inline const Field& Table::at(std::string_view name) const {
    if (const Field* field = find(name)) {
        return *field;
    }
    throw InvalidArgument{"there is no field named '" + std::string{name} + "'; use find() for one that may be absent"};
}

inline std::optional<std::string_view> Table::text(std::string_view name) const noexcept {
    const Field* field = find(name);
    return field != nullptr ? field->text() : std::nullopt;
}

inline std::optional<std::int64_t> Table::integer(std::string_view name) const noexcept {
    const Field* field = find(name);
    return field != nullptr ? field->integer() : std::nullopt;
}

inline std::size_t Table::size() const noexcept {
    return entries_.size();
}
inline bool Table::empty() const noexcept {
    return entries_.empty();
}
inline Table::const_iterator Table::begin() const noexcept {
    return entries_.begin();
}
inline Table::const_iterator Table::end() const noexcept {
    return entries_.end();
}

} // namespace consoomer
