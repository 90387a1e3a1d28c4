#include "php_document.hpp"

#include "php_names.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/errors.hpp>

#include <fmt/format.h>

#include <limits>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

using PhpKind = PhpValue::Kind;

/// Its functions return false for a malformed text, which in a custom object's payload is no error.
class PhpParser {
public:
    PhpParser(std::string_view text, std::vector<PhpValue>& values) : rest_{text}, values_{values} {}

    bool read_all(std::size_t depth) { return read_value({}, depth) && rest_.empty(); }
    [[nodiscard]] std::size_t unread() const { return rest_.size(); }

private:
    bool take(std::string_view wanted) {
        const bool found = rest_.starts_with(wanted);
        rest_.remove_prefix(found ? wanted.size() : 0);
        return found;
    }

    bool read_until(char end, std::string_view& text) {
        constexpr std::size_t longest_number = 400;
        const std::size_t length = rest_.substr(0, longest_number).find(end);
        if (length == std::string_view::npos) {
            return false;
        }
        text = rest_.substr(0, length);
        rest_.remove_prefix(length + 1);
        return true;
    }

    std::optional<std::size_t> read_count(char end) {
        std::string_view digits;
        return read_until(end, digits) ? dsn::to_number<std::size_t>(digits) : std::nullopt;
    }

    bool read_counted(std::string_view open, std::string_view close, std::string_view& bytes) {
        const auto length = read_count(':');
        if (!length || !take(open) || *length > rest_.size()) {
            return false;
        }
        bytes = rest_.substr(0, *length);
        rest_.remove_prefix(*length);
        return take(close);
    }

    bool read_class(PhpValue& value) { return read_counted("\"", "\":", value.text) && is_class_name(value.text); }

    bool read_enumeration(PhpValue& value) {
        return read_counted("\"", "\";", value.text) && value.class_name().size() < value.text.size() &&
               is_class_name(value.class_name()) && is_identifier(value.text.substr(value.class_name().size() + 1));
    }

    bool read_children(std::size_t depth) {
        const auto count = read_count(':');
        if (!count || !take("{")) {
            return false;
        }
        for (std::size_t index = 0; index < *count; ++index) {
            PhpValue child{.has_integer_key = take("i:")};
            const bool has_key = child.has_integer_key
                                     ? read_until(';', child.key) && dsn::to_number<std::int64_t>(child.key)
                                     : take("s:") && read_counted("\"", "\";", child.key);
            if (!has_key || !read_value(child, depth + 1)) {
                return false;
            }
        }
        return take("}");
    }

    /// Most classes write one serialize() there, whose values PHP numbers along with the others. Any other payload may
    /// hide such values.
    bool read_payload(std::string_view class_name, std::size_t depth) {
        std::string_view payload;
        if (!read_counted("{", "}", payload)) {
            return false;
        }
        const std::size_t values_before = values_.size();
        const std::size_t numbered_before = numbered_.size();
        const std::string_view after = std::exchange(rest_, payload);
        if (!read_all(depth + 1)) {
            values_.resize(values_before);
            numbered_.resize(numbered_before);
            if (!is_uuid_library_class(class_name)) {
                certain_ = std::min(certain_, numbered_before);
            }
        }
        rest_ = after;
        return true;
    }

    bool read_back_reference(PhpValue& value) {
        const auto number = read_count(';');
        if (!number || *number == 0) {
            return false;
        }
        if (*number > certain_) {
            return true;
        }
        if (*number > numbered_.size()) {
            return false;
        }
        const PhpValue& named = values_[numbered_[*number - 1]];
        value.target = named.is_back_reference() ? named.target : numbered_[*number - 1];
        return value.kind == PhpKind::reference || named.is_object() || named.is_back_reference();
    }

    /// All of a value that comes before the values within it.
    bool read_head(PhpValue& value) {
        if (take("N;")) {
            return true;
        }
        if (rest_.size() < 2 || rest_[1] != ':') {
            return false;
        }
        value.kind = static_cast<PhpKind>(rest_.front());
        rest_.remove_prefix(2);
        switch (value.kind) {
        case PhpKind::boolean:
            return read_until(';', value.text) && (value.text == "0" || value.text == "1");
        case PhpKind::integer:
            return read_until(';', value.text) && value.integer();
        case PhpKind::real:
            return read_until(';', value.text) && value.real();
        case PhpKind::string:
            return read_counted("\"", "\";", value.text);
        case PhpKind::array:
            return true;
        case PhpKind::object:
        case PhpKind::custom:
            return read_class(value);
        case PhpKind::enumeration:
            return read_enumeration(value);
        case PhpKind::same_object:
        case PhpKind::reference:
            return read_back_reference(value);
        case PhpKind::null:
            break;
        }
        return false;
    }

    bool read_value(PhpValue value, std::size_t depth) {
        if (depth > deepest_php_value) {
            throw DecodeError{fmt::format("the body nests deeper than {} levels", deepest_php_value)};
        }
        if (values_.size() == most_php_values) {
            throw DecodeError{fmt::format("the body holds more than {} values", most_php_values)};
        }
        const std::string_view start = rest_;
        if (!read_head(value)) {
            return false;
        }
        const std::size_t index = values_.size();
        values_.push_back(value);
        if (value.kind != PhpKind::reference) {
            numbered_.push_back(static_cast<std::uint32_t>(index));
            values_.back().number = numbered_.size() <= certain_ ? static_cast<std::uint32_t>(numbered_.size()) : 0;
        }
        if (((value.kind == PhpKind::array || value.kind == PhpKind::object) && !read_children(depth)) ||
            (value.kind == PhpKind::custom && !read_payload(value.text, depth))) {
            return false;
        }
        values_[index].size = static_cast<std::uint32_t>(values_.size() - index);
        values_[index].source = start.substr(0, start.size() - rest_.size());
        return true;
    }

    std::string_view rest_;
    std::vector<PhpValue>& values_;
    /// The indices of the values that a back-reference can name, in the order of their numbers, which start at 1.
    std::vector<std::uint32_t> numbered_;
    /// The highest number that is surely the one that PHP gives.
    std::size_t certain_ = std::numeric_limits<std::size_t>::max();
};

} // namespace

std::string_view PhpValue::property_name() const {
    return key.starts_with('\0') ? key.substr(key.rfind('\0') + 1) : key;
}

std::string_view PhpValue::payload() const {
    const std::size_t start = source.find('{') + 1;
    return source.substr(start, source.size() - start - 1);
}

std::optional<std::int64_t> PhpValue::integer() const {
    return dsn::to_number<std::int64_t>(text);
}

std::optional<double> PhpValue::real() const {
    const bool is_named = text == "INF" || text == "-INF" || text == "NAN";
    return is_named || text.find_first_not_of("0123456789+-.eE") == std::string_view::npos
               ? dsn::to_number<double>(text)
               : std::nullopt;
}

std::vector<const PhpValue*> PhpValue::children() const {
    std::vector<const PhpValue*> all;
    for (const PhpValue* child = this + 1; child != this + size; child += child->size) {
        all.push_back(child);
    }
    return all;
}

PhpDocument::PhpDocument(std::string text) : text_{std::move(text)} {
    if (PhpParser parser{text_, values_}; !parser.read_all(1)) {
        throw DecodeError{fmt::format("the body is not what PHP's serialize() writes, near byte {} of {}",
                                      text_.size() - parser.unread(), text_.size())};
    }
}

const PhpValue* PhpDocument::property(const PhpValue& object, std::string_view name, PhpValue::Kind kind) const {
    const PhpValue* found = nullptr;
    for (const PhpValue* child = &object + 1; child != &object + object.size; child += child->size) {
        if (child->property_name() == name) {
            found = &resolved(*child);
        }
    }
    return found != nullptr && found->kind == kind ? found : nullptr;
}

std::string_view PhpDocument::text_property(const PhpValue& object, std::string_view name) const {
    const PhpValue* found = property(object, name, PhpKind::string);
    return found != nullptr ? found->text : std::string_view{};
}

std::string php_string(std::string_view bytes) {
    return fmt::format("s:{}:\"{}\";", bytes.size(), bytes);
}

std::string php_integer(std::int64_t number) {
    return fmt::format("i:{};", number);
}

std::string php_array_start(std::size_t count) {
    return fmt::format("a:{}:{{", count);
}

std::string php_object_start(std::string_view class_name, std::size_t count) {
    return fmt::format("O:{}:\"{}\":{}:{{", class_name.size(), class_name, count);
}

std::string php_property_key(std::string_view owner, std::string_view name) {
    return php_string(fmt::format("{0}{1}{0}{2}", '\0', owner, name));
}

} // namespace consoomer::detail::messaging
