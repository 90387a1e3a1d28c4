#include "php_to_json.hpp"

#include "php_dates.hpp"
#include "php_names.hpp"

#include "common/base64.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>

namespace consoomer::detail::messaging {

namespace {

using Json = nlohmann::json;
using PhpKind = PhpValue::Kind;

/// Is given a JSON value piece by piece.
class JsonOutput {
public:
    JsonOutput() = default;
    JsonOutput(const JsonOutput&) = delete;
    JsonOutput& operator=(const JsonOutput&) = delete;
    virtual ~JsonOutput() = default;

    virtual void scalar(Json value) = 0;
    virtual void open(bool is_list) = 0;
    virtual void key(std::string_view name) = 0;
    virtual void close(bool is_list) = 0;
};

class JsonTreeOutput final : public JsonOutput {
public:
    explicit JsonTreeOutput(Json& root) : next_{&root} {}

    void scalar(Json value) override { place() = std::move(value); }
    void open(bool is_list) override { open_.push_back(&(place() = is_list ? Json::array() : Json::object())); }
    void key(std::string_view name) override { next_ = &(*open_.back())[std::string{name}]; }
    void close(bool /*is_list*/) override { open_.pop_back(); }

private:
    Json& place() { return !open_.empty() && open_.back()->is_array() ? open_.back()->emplace_back() : *next_; }

    std::vector<Json*> open_;
    Json* next_;
};

class JsonTextOutput final : public JsonOutput {
public:
    explicit JsonTextOutput(std::string& text) : text_{text} {}

    void scalar(Json value) override {
        separate();
        if (const auto* bytes = value.get_ptr<const std::string*>(); bytes != nullptr && !is_utf8(*bytes)) {
            text_.append(R"({"base64":")").append(to_base64(*bytes)).append("\"}");
        } else if (value.is_number_float() && std::isnan(value.get<double>())) {
            text_ += R"("NAN")";
        } else if (value.is_number_float() && std::isinf(value.get<double>())) {
            text_ += value.get<double>() > 0 ? R"("INF")" : R"("-INF")";
        } else {
            text_ += value.dump();
        }
    }

    void open(bool is_list) override {
        separate();
        text_ += is_list ? '[' : '{';
    }

    void key(std::string_view name) override {
        scalar(is_utf8(name) ? std::string{name} : printable(name));
        text_ += ':';
    }

    void close(bool is_list) override { text_ += is_list ? ']' : '}'; }

private:
    void separate() {
        if (!text_.empty() && !text_.ends_with('[') && !text_.ends_with('{') && !text_.ends_with(':')) {
            text_ += ',';
        }
    }

    std::string& text_;
};

std::string uuid_text(std::string_view stored) {
    if (stored.size() != 16) {
        return std::string{stored};
    }
    const auto* bytes = reinterpret_cast<const unsigned char*>(stored.data());
    const auto part = [bytes](int from, int to) { return fmt::join(bytes + from, bytes + to, ""); };
    return fmt::format("{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", part(0, 4), part(4, 6), part(6, 8), part(8, 10),
                       part(10, 16));
}

/// The libraries' objects hold one string. An application's class that extends Symfony's shows only by that string.
std::optional<std::string> uuid_in(const PhpDocument& document, const PhpValue& object) {
    using namespace std::string_view_literals;
    if (object.size != 2) {
        return std::nullopt;
    }
    const PhpValue& property = *object.children().front();
    const PhpValue& stored = document.resolved(property);
    const std::string_view name = property.property_name();
    const bool is_uuid = is_uuid_library_class(object.text)
                             ? name == "uid" || name == "string" || name == "bytes"
                             : property.key == "\0*\0uid"sv && (stored.text.size() == 36 || stored.text.size() == 26);
    return is_uuid && stored.kind == PhpKind::string ? std::optional{uuid_text(stored.text)} : std::nullopt;
}

const messenger::php::EnumCase* declared_case(const messenger::php::Type& type, std::string_view class_name,
                                              std::string_view name) {
    if (const auto found = std::ranges::find(type.cases, name, &messenger::php::EnumCase::name);
        found != type.cases.end() && type.class_name == class_name) {
        return &*found;
    }
    for (const messenger::php::Property& property : type.properties) {
        if (const auto* found = declared_case(property.type, class_name, name)) {
            return found;
        }
    }
    return nullptr;
}

bool is_php_list(const std::vector<const PhpValue*>& children) {
    std::size_t index = 0;
    return std::ranges::all_of(children, [&index](const PhpValue* child) {
        return child->has_integer_key && child->key == std::to_string(index++);
    });
}

class PhpToJson {
public:
    PhpToJson(const PhpDocument& document, const messenger::php::Type* declared, JsonOutput& output)
        : document_{document}, declared_{declared}, output_{output}, dates_{document},
          values_left_{document.values().size() + most_added_values},
          bytes_left_{document.root().source.size() + most_added_bytes} {}

    void write(const PhpValue& given) {
        const PhpValue& value = document_.resolved(given);
        spend(1, value.text.size());
        switch (value.kind) {
        case PhpKind::null:
            output_.scalar(nullptr);
            break;
        case PhpKind::boolean:
            output_.scalar(value.text == "1");
            break;
        case PhpKind::integer:
            write_integer(value.integer().value_or(0));
            break;
        case PhpKind::real:
            output_.scalar(value.real().value_or(0));
            break;
        case PhpKind::string:
            output_.scalar(value.text);
            break;
        case PhpKind::enumeration:
            write_case(value.class_name(), value.text.substr(value.class_name().size() + 1));
            break;
        case PhpKind::array:
        case PhpKind::object:
            enter(value);
            write_members(value);
            path_.pop_back();
            break;
        case PhpKind::custom:
            enter(value);
            write_custom(value);
            path_.pop_back();
            break;
        case PhpKind::same_object:
        case PhpKind::reference:
            throw DecodeError{"the message refers to a value that comes after a Serializable object, whose own text "
                              "hides which value that is; give that class __serialize()"};
        }
    }

private:
    static constexpr std::size_t most_added_values = 500'000;
    static constexpr std::size_t most_added_bytes = std::size_t{16} << 20U;

    void spend(std::size_t values, std::size_t bytes) {
        if (values > values_left_ || bytes > bytes_left_) {
            throw DecodeError{"the message's back-references repeat more than 500,000 values or 16 MiB"};
        }
        values_left_ -= values;
        bytes_left_ -= bytes;
    }

    void enter(const PhpValue& value) {
        if (std::ranges::find(path_, &value) != path_.end()) {
            throw DecodeError{"the message has no JSON form, since " +
                              (value.is_object() ? "an object of " + in_quotes(value.text) : "an array") +
                              " in it contains itself"};
        }
        if (path_.size() + 2 >= php_json_depth) {
            throw DecodeError{"the message nests deeper than 510 levels"};
        }
        path_.push_back(&value);
    }

    /// With the type that a JSON parser would give it.
    void write_integer(std::int64_t number) {
        output_.scalar(number < 0 ? Json(number) : Json(static_cast<std::uint64_t>(number)));
    }

    void write_case(std::string_view class_name, std::string_view name) {
        const auto* found = declared_ != nullptr ? declared_case(*declared_, class_name, name) : nullptr;
        if (found == nullptr) {
            output_.scalar(name);
        } else if (const auto* number = std::get_if<std::int64_t>(&found->value)) {
            write_integer(*number);
        } else {
            output_.scalar(std::get<std::string>(found->value));
        }
    }

    void write_custom(const PhpValue& object) {
        if (object.size > 1) {
            write(*object.children().front());
            return;
        }
        spend(0, object.payload().size());
        output_.scalar(is_uuid_library_class(object.text) ? uuid_text(object.payload())
                                                          : std::string{object.payload()});
    }

    void write_members(const PhpValue& value) {
        const bool is_object = value.kind == PhpKind::object;
        const std::vector<const PhpValue*> children = value.children();
        for (const PhpValue* child : children) {
            spend(0, child->key.size());
        }
        if (auto text = is_object ? usual_text(value) : std::nullopt) {
            spend(children.size(), text->size());
            output_.scalar(std::move(*text));
            return;
        }
        if (const PhpValue* elements = is_object ? elements_of_collection(value) : nullptr) {
            spend(children.size(), 0);
            write(*elements);
            return;
        }
        const bool is_list = is_php_list(children) && !(is_object && children.empty());
        output_.open(is_list);
        for (const PhpValue* child : is_list ? children : visible(children, is_object)) {
            if (!is_list) {
                output_.key(is_object ? child->property_name() : child->key);
            }
            write(*child);
        }
        output_.close(is_list);
    }

    /// Null unless it is a class that only wraps an array.
    [[nodiscard]] const PhpValue* elements_of_collection(const PhpValue& object) const {
        if (object.text == "ArrayObject" || object.text == "ArrayIterator") {
            return document_.property(object, "1", PhpKind::array);
        }
        return object.text == R"(Doctrine\Common\Collections\ArrayCollection)"
                   ? document_.property(object, "elements", PhpKind::array)
                   : nullptr;
    }

    std::optional<std::string> usual_text(const PhpValue& object) {
        auto text = uuid_in(document_, object);
        return text ? text : dates_.text_of(object);
    }

    /// The last of each name. PHP writes a parent's private property before a child's of the same name.
    std::vector<const PhpValue*> visible(std::vector<const PhpValue*> children, bool is_object) {
        const auto name_of = [is_object](const PhpValue* child) {
            return is_object ? child->property_name() : child->key;
        };
        std::map<std::string_view, const PhpValue*> last;
        for (const PhpValue* child : children) {
            last[name_of(child)] = child;
        }
        spend(std::erase_if(children, [&](const PhpValue* child) { return last[name_of(child)] != child; }), 0);
        return children;
    }

    const PhpDocument& document_;
    const messenger::php::Type* declared_;
    JsonOutput& output_;
    PhpDateReader dates_;
    std::size_t values_left_;
    std::size_t bytes_left_;
    /// The arrays and objects that are being written.
    std::vector<const PhpValue*> path_;
};

} // namespace

JsonDocument php_to_json(const PhpDocument& document, const PhpValue& value, const messenger::php::Type* declared) {
    JsonDocument tree(nullptr);
    JsonTreeOutput output{tree.value};
    PhpToJson{document, declared, output}.write(value);
    return tree;
}

std::string php_to_json_text(const PhpDocument& document, const PhpValue& value, const messenger::php::Type* declared) {
    std::string text;
    JsonTextOutput output{text};
    PhpToJson{document, declared, output}.write(value);
    return text;
}

} // namespace consoomer::detail::messaging
