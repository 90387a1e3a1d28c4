#include "php_envelope.hpp"

#include "common/base64.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace consoomer::detail::messaging {

namespace {

using PhpKind = PhpValue::Kind;

constexpr std::string_view envelope_class = R"(Symfony\Component\Messenger\Envelope)";

std::string stamp_class(std::string_view name) {
    return std::string{R"(Symfony\Component\Messenger\Stamp\)"}.append(name);
}

/// A body is addslashes() of the serialized text, in base64 unless that is UTF-8.
std::string escaped_body(std::string_view serialized) {
    std::string body;
    body.reserve(serialized.size() + (serialized.size() / 4));
    for (const char c : serialized) {
        if (c == '\0' || c == '\'' || c == '"' || c == '\\') {
            body += '\\';
        }
        body += c == '\0' ? '0' : c;
    }
    return is_utf8(body) ? body : to_base64(body);
}

std::string unescaped_body(std::string_view body) {
    if (!is_php_envelope(body)) {
        throw DecodeError{"the body is not an Envelope in PHP's own format, which is this transport's serializer"};
    }
    auto text = body.ends_with('}') ? std::optional{std::string{body}} : from_base64(body);
    if (!text) {
        throw DecodeError{"the body is in PHP's own format, but is cut short, or its base64 is damaged"};
    }
    auto out = text->begin();
    for (auto in = text->begin(); in != text->end(); ++in) {
        if (*in != '\\') {
            *out++ = *in;
        } else if (in + 1 != text->end()) {
            ++in;
            *out++ = *in == '0' ? '\0' : *in;
        }
    }
    text->erase(out, text->end());
    return std::move(*text);
}

std::string key_of(const PhpValue& value) {
    return value.has_integer_key ? fmt::format("i:{};", value.key) : php_string(value.key);
}

bool is_stamps_property(const PhpValue* property) {
    return property->property_name() == "stamps";
}

} // namespace

/// Writes values in new places. A back-reference names a value by its position in the text, so each gets a new number,
/// and the first one to a value that has been left out becomes that value.
class PhpEnvelope::Renumberer {
public:
    explicit Renumberer(const PhpDocument& document) : document_{document}, numbers_(document.values().size()) {
        numbers_.front() = ++count_;
    }

    /// False if it would nest too deep.
    bool write(const PhpValue& given, std::size_t depth) {
        if (depth > deepest_php_value) {
            return false;
        }
        const PhpValue& value = document_.resolved(given);
        std::size_t& number = numbers_[document_.index_of(value)];
        if (number != 0) {
            const bool is_reference = given.kind == PhpKind::reference || !value.is_object();
            text += fmt::format("{}:{};", is_reference ? 'R' : 'r', number);
            count_ += is_reference ? 0 : 1;
            return true;
        }
        number = ++count_;
        if (value.size == 1) {
            text += value.source;
            return true;
        }
        text += value.source.substr(0, value.source.find('{') + 1);
        const bool fits = std::ranges::all_of(value.children(), [&](const PhpValue* child) {
            text += key_of(*child);
            return write(*child, depth + 1);
        });
        text += '}';
        return fits;
    }

    /// For text that is not from the document, and holds that many values.
    void insert(std::string_view added, std::size_t values) {
        text += added;
        count_ += values;
    }

    std::string text;

private:
    const PhpDocument& document_;
    /// By a value's index; 0 until it is written.
    std::vector<std::size_t> numbers_;
    std::size_t count_ = 0;
};

bool is_php_envelope(std::string_view body) {
    return body.starts_with(R"(O:36:\"Symfony\\Component\\Messenger\\Envelope\")") ||
           body.starts_with("TzozNjpcIlN5bWZvbnlcXENvbXBvbmVudFxcTWVzc2VuZ2VyXFxFbnZlbG9wZVwi");
}

PhpEnvelope::PhpEnvelope(std::string_view body) : document_{unescaped_body(body)} {
    const PhpValue* stamps = nullptr;
    for (const PhpValue* property : document_.root().children()) {
        stamps = is_stamps_property(property) ? property : stamps;
        message_ = property->property_name() == "message" ? property : message_;
    }
    if (message_ == nullptr || !message().is_object()) {
        throw DecodeError{"the body's Envelope has no message object"};
    }
    const auto expect = [](bool holds) {
        if (!holds) {
            throw DecodeError{"the body's Envelope does not have its stamps in a list for each class"};
        }
    };
    expect(stamps != nullptr && stamps->kind == PhpKind::array);
    std::set<std::string_view> classes;
    for (const PhpValue* list : stamps->children()) {
        expect(list->kind == PhpKind::array && !list->has_integer_key && classes.insert(list->key).second);
        lists_.push_back({std::string{list->key}});
        for (const PhpValue* stamp : list->children()) {
            expect(document_.resolved(*stamp).is_object() || document_.resolved(*stamp).is_back_reference());
            lists_.back().stamps.push_back({stamp});
        }
    }
}

std::string PhpEnvelope::body_around(std::string_view message) {
    return escaped_body(fmt::format("{}{}{}}}{}{}}}", php_object_start(envelope_class, 2),
                                    php_property_key(envelope_class, "stamps"), php_array_start(0),
                                    php_property_key(envelope_class, "message"), message));
}

std::vector<const PhpValue*> PhpEnvelope::stamps(std::string_view name) const {
    std::vector<const PhpValue*> found;
    if (const auto list = std::ranges::find(lists_, stamp_class(name), &StampList::class_name); list != lists_.end()) {
        for (const Stamp& stamp : list->stamps) {
            if (stamp.original != nullptr) {
                found.push_back(&document_.resolved(*stamp.original));
            }
        }
    }
    return found;
}

void PhpEnvelope::add(std::string_view name, const std::vector<std::pair<std::string_view, std::string>>& properties) {
    constexpr std::ptrdiff_t most_stamps = 10;
    const std::string class_name = stamp_class(name);
    std::string text = php_object_start(class_name, properties.size());
    for (const auto& [property, value] : properties) {
        text += php_property_key(class_name, property) + value;
    }
    const auto list = std::ranges::find(lists_, class_name, &StampList::class_name);
    std::vector<Stamp>& stamps =
        list != lists_.end() ? list->stamps : lists_.emplace_back(StampList{class_name}).stamps;
    stamps.push_back({.added = text + '}'});
    if (std::ssize(stamps) > most_stamps) {
        stamps.erase(stamps.begin() + 1, stamps.end() - (most_stamps - 1));
    }
}

bool PhpEnvelope::remove(std::string_view name) {
    const std::string class_name = stamp_class(name);
    return std::erase_if(lists_, [&](const StampList& list) { return list.class_name == class_name; }) > 0;
}

std::string PhpEnvelope::body() const {
    // A custom object's payload may hold back-references that only its class can find.
    const bool has_custom =
        std::ranges::find(document_.values(), PhpKind::custom, &PhpValue::kind) != document_.values().end();
    const auto serialized = has_custom ? std::nullopt : renumbered();
    return escaped_body(serialized ? *serialized : with_stamps_appended());
}

std::optional<std::string> PhpEnvelope::renumbered() const {
    std::vector<const PhpValue*> others = document_.root().children();
    std::erase_if(others, is_stamps_property);
    Renumberer out{document_};
    bool fits = true;
    out.insert(php_object_start(envelope_class, others.size() + 1) + php_property_key(envelope_class, "stamps") +
                   php_array_start(lists_.size()),
               1);
    for (const StampList& list : lists_) {
        out.insert(php_string(list.class_name) + php_array_start(list.stamps.size()), 1);
        for (std::int64_t index = 0; const Stamp& stamp : list.stamps) {
            out.text += php_integer(index++);
            if (stamp.original != nullptr) {
                fits = fits && out.write(*stamp.original, 4);
            } else {
                out.insert(stamp.added, PhpDocument{stamp.added}.values().size());
            }
        }
        out.text += '}';
    }
    out.text += '}';
    for (const PhpValue* property : others) {
        out.text += key_of(*property);
        fits = fits && out.write(*property, 2);
    }
    return fits ? std::optional{std::move(out.text) + '}'} : std::nullopt;
}

// This moves no value: the stamps are listed once more at the end, and of two properties with one name PHP takes the
// last. Nothing refers into that list, so the next change can replace it.
std::string PhpEnvelope::with_stamps_appended() const {
    std::vector<const PhpValue*> properties = document_.root().children();
    const std::size_t last = document_.index_of(*properties.back());
    const auto names_a_copy = [last](const PhpValue& value) {
        return value.target != PhpValue::unknown_target && value.target >= last;
    };
    const bool replaces = is_stamps_property(properties.back()) &&
                          std::ranges::count_if(properties, is_stamps_property) > 1 &&
                          std::ranges::none_of(document_.values(), names_a_copy);
    if (replaces) {
        properties.pop_back();
    }
    // A copy would no longer share its objects with the message, so it is for a stamp that cannot be referred to.
    const auto listed = [&](const PhpValue& stamp) {
        const PhpValue& object = document_.resolved(stamp);
        const bool can_refer = object.number != 0 && !(replaces && document_.index_of(object) >= last);
        return can_refer ? fmt::format("r:{};", object.number) : std::string{stamp.source};
    };
    std::string text = php_object_start(envelope_class, properties.size() + 1);
    for (const PhpValue* property : properties) {
        text.append(key_of(*property)).append(property->source);
    }
    text += php_property_key(envelope_class, "stamps") + php_array_start(lists_.size());
    for (const StampList& list : lists_) {
        text += php_string(list.class_name) + php_array_start(list.stamps.size());
        for (std::int64_t index = 0; const Stamp& stamp : list.stamps) {
            text.append(php_integer(index++)).append(stamp.original != nullptr ? listed(*stamp.original) : stamp.added);
        }
        text += '}';
    }
    return text + "}}";
}

} // namespace consoomer::detail::messaging
