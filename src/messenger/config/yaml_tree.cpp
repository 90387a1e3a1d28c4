#include "yaml_tree.hpp"

#include "text_editing.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <set>
#include <sstream>
#include <system_error>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

bool same_key(std::string_view written, std::string_view name) {
    return std::ranges::equal(written, name, [](char a, char b) { return a == b || (a == '-' && b == '_'); });
}

template <class Number, class... Base>
std::optional<Field> whole_of(std::string_view text, Base... base) {
    const auto number = dsn::to_number<Number>(text, base...);
    return number ? std::optional<Field>{*number} : std::nullopt;
}

/// yaml-cpp leaves typing to the caller, and its own conversions take `on` and `no` for booleans, unlike Symfony.
Field plain_scalar(const std::string& text) {
    if (const std::string word = dsn::lower_case(text); word == "true" || word == "false") {
        return word == "true";
    }
    return yaml_number(text).value_or(Field{text});
}

/// YAML and Symfony allow a '?' within an unquoted value in brackets, as in `{dsn: doctrine://default?queue_name=a}`,
/// and yaml-cpp does not. So it is given the noncharacter U+FDD0 in its place, which no text holds.
constexpr std::string_view masked_question_mark = "\xEF\xB7\x90";

std::string with_question_marks_masked(const std::string& text) {
    if (dsn::has(text, {"\0", 1})) { // UTF-16
        return text;
    }
    std::string masked;
    for (const char& c : text) {
        const bool within_word = c == '?' && !masked.empty() && dsn::is_word({&masked.back(), 1}, "/%._-");
        masked += within_word ? masked_question_mark : std::string_view{&c, 1};
    }
    return masked;
}

std::string scalar_of(const YAML::Node& node) {
    return replaced(node.Scalar(), masked_question_mark, "?");
}

/// What an editor does not show, and yaml-cpp does not name.
const char* unseen_cause(std::string_view text) {
    if (text.find("\xC2\xA0") != std::string_view::npos) {
        return "; the file has a no-break space, which YAML does not take for a space";
    }
    return text.find('\t') != std::string_view::npos ? "; the file has tabs, and YAML is indented with spaces" : "";
}

/// Refuses a text before yaml-cpp builds too much from it. That includes a token that no value starts with, such as a
/// stray comma, which yaml-cpp never consumes and so reads as empty documents without end.
class ParseLimits final : public YAML::EventHandler {
public:
    static void check(const std::string& text) {
        std::istringstream in{text};
        YAML::Parser parser{in};
        ParseLimits limits;
        while (parser.HandleNextDocument(limits)) {
        }
    }

    void OnDocumentStart(const YAML::Mark& mark) override {
        if (std::exchange(document_start_, mark.pos) == mark.pos) {
            throw YAML::ParserException{mark, "no value can start here; look for a stray comma or bracket"};
        }
    }
    void OnNull(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { count(mark); }
    void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { count(mark); }
    void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t /*anchor*/,
                  const std::string& /*value*/) override {
        count(mark, tag);
    }
    void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t /*anchor*/,
                         YAML::EmitterStyle::value /*style*/) override {
        count(mark, tag);
    }
    void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t /*anchor*/,
                    YAML::EmitterStyle::value /*style*/) override {
        count(mark, tag);
    }
    void OnDocumentEnd() override {}
    void OnSequenceEnd() override {}
    void OnMapEnd() override {}

private:
    /// A `%TAG` directive can make every tag as long as the file.
    void count(const YAML::Mark& mark, std::string_view tag = {}) {
        constexpr std::size_t most_nodes = 200'000;
        constexpr std::size_t longest_tag = 255;
        if (++nodes_ > most_nodes || tag.size() > longest_tag) {
            throw YAML::ParserException{mark, "it has over 200,000 keys and values, or a tag of over 255 bytes"};
        }
    }

    int document_start_ = -1;
    std::size_t nodes_ = 0;
};

class Converter {
public:
    explicit Converter(std::string file) : file_{std::move(file)} {}

    YamlNode convert(const YAML::Node& source, const YAML::Mark& mark, const std::string& path, std::size_t depth) {
        YamlNode node{.location = file_ + ":" + std::to_string(mark.line + 1) + (path.empty() ? "" : ": " + path)};
        const std::string& tag = source.Tag();
        spend(sizeof(YamlNode) + node.location.size() + tag.size() + source.Scalar().size(), depth);
        const bool quoted = tag == "!" || tag == "tag:yaml.org,2002:str";
        if (!quoted && tag != "?") {
            node.tag = tag;
        }
        if (source.IsScalar()) {
            node.value = quoted ? Field{scalar_of(source)} : plain_scalar(scalar_of(source));
        } else if (source.IsSequence()) {
            node.kind = YamlNode::Kind::list;
            for (const YAML::Node& child : source) {
                node.children.push_back(convert(child, child.Mark(), path, depth + 1));
            }
        } else if (source.IsMap()) {
            node.kind = YamlNode::Kind::map;
            convert_map(source, node, path, depth);
        }
        return node;
    }

private:
    /// Aliases can make a small file endless or huge.
    void spend(std::size_t bytes, std::size_t depth) {
        constexpr std::size_t deepest = 64;
        constexpr std::size_t most_bytes = std::size_t{16} << 20U;
        bytes_ += bytes;
        if (depth > deepest || bytes_ > most_bytes) {
            throw InvalidArgument{file_ + ": with its aliases expanded, it is over 64 levels deep or 16 MiB large"};
        }
    }

    void merge(YamlNode& map, std::vector<YamlNode>& merged, std::size_t depth) {
        for (const YamlNode& entry : map.entries()) {
            spend(entry.key.size() + 1, depth);
        }
        std::ranges::move(map.children, std::back_inserter(merged));
    }

    void convert_map(const YAML::Node& source, YamlNode& node, const std::string& path, std::size_t depth) {
        std::set<std::string> keys;
        std::vector<YamlNode> merged;
        for (const auto& entry : source) {
            const std::string key = scalar_of(entry.first);
            spend(key.size(), depth);
            const std::string step = (path.empty() ? "" : ".") + printable(key.substr(0, 120));
            YamlNode child = convert(entry.second, entry.first.Mark(), key == "<<" ? path : path + step, depth + 1);
            child.key = key;
            if (key == "<<" && child.kind == YamlNode::Kind::list) {
                for (YamlNode& map : child.children) {
                    merge(map, merged, depth);
                }
            } else if (key == "<<") {
                merge(child, merged, depth);
            } else if (keys.insert(key).second) {
                node.children.push_back(std::move(child));
            } else if (node.children.back().key == key && node.children.back().is_null()) { // Symfony lets it pass
                node.children.back() = std::move(child);
            } else {
                throw child.refusal("this key is given twice");
            }
        }
        for (YamlNode& child : merged) {
            if (keys.insert(child.key).second) {
                node.children.push_back(std::move(child));
            }
        }
    }

    std::string file_;
    std::size_t bytes_ = 0;
};

} // namespace

const YamlNode* YamlNode::find(std::string_view name) const {
    const auto found =
        std::ranges::find_if(entries(), [name](const YamlNode& child) { return same_key(child.key, name); });
    return found == children.end() || found->is_null() ? nullptr : &*found;
}

const YamlNode* YamlNode::descend(std::initializer_list<std::string_view> names) const {
    const YamlNode* node = this;
    for (const std::string_view name : names) {
        node = node != nullptr ? node->find(name) : nullptr;
    }
    return node;
}

std::span<const YamlNode> YamlNode::items() const {
    return kind == Kind::list ? std::span{children} : std::span{this, 1};
}

std::size_t YamlNode::bytes() const { // NOLINT(misc-no-recursion): the reader bounds the depth
    std::size_t sum = sizeof(YamlNode) + key.size() + location.size() + value.text().value_or("").size();
    for (const YamlNode& child : children) {
        sum += child.bytes();
    }
    return sum;
}

const std::vector<YamlNode>& entries_of(const YamlNode* node) {
    static const std::vector<YamlNode> none;
    return node != nullptr ? node->entries() : none;
}

const std::vector<YamlNode>& YamlNode::entries() const {
    if (kind != Kind::map && !is_null() && (kind != Kind::list || !children.empty())) {
        throw refusal("expected keys with values here; check the indentation, and the space after each colon");
    }
    return children;
}

void YamlNode::allow_keys(const std::vector<std::string_view>& names) const {
    for (const YamlNode& child : entries()) {
        if (std::ranges::none_of(names, [&](std::string_view name) { return same_key(child.key, name); })) {
            if (const std::string near = dsn::suggestion(child.key, names); !near.empty()) {
                throw child.refusal("unknown key" + near);
            }
            std::string known;
            for (const std::string_view name : names) {
                known.append(known.empty() ? "" : ", ").append(name);
            }
            throw child.refusal("unknown key; the keys here are " + known);
        }
    }
}

std::optional<Field> yaml_number(std::string_view text) {
    text.remove_prefix(text.starts_with('+') ? 1 : 0);
    if (text.find_first_of("0123456789") > text.find_first_not_of("-.")) {
        return std::nullopt;
    }
    std::string digits{text};
    std::erase(digits, '_');
    if (digits.starts_with("0x") || digits.starts_with("0o")) {
        return whole_of<std::int64_t>(std::string_view{digits}.substr(2), digits[1] == 'x' ? 16 : 8);
    }
    if (digits.find_first_of(".eE") != std::string::npos) {
        return whole_of<double>(digits);
    }
    // Symfony keeps a number with a leading zero as text.
    return digits.size() > 1 && digits.starts_with('0') ? std::nullopt : whole_of<std::int64_t>(digits);
}

bool is_present(const std::filesystem::path& file) {
    std::error_code error;
    return std::filesystem::is_regular_file(file, error) || error == std::errc::permission_denied;
}

std::string read_small_file(const std::filesystem::path& file, std::size_t most_mebibytes) {
    const std::size_t largest = most_mebibytes << 20U;
    std::string text;
    errno = 0;
    std::ifstream in{file, std::ios::binary};
    for (std::array<char, 4096> part{}; text.size() <= largest && !in.eof();) {
        // libc++ takes a failed read for the end of the file, and only errno tells.
        if (!in.read(part.data(), part.size()) && (!in.eof() || errno == EISDIR || errno == EIO)) {
            const int cause = errno;
            std::error_code ignored; // Windows says of a folder that permission is denied
            throw InvalidArgument{
                "cannot read " + printable(platform::to_text(file)) + ": " +
                std::generic_category().message(std::filesystem::is_directory(file, ignored) ? EISDIR : cause)};
        }
        text.append(part.data(), static_cast<std::size_t>(in.gcount()));
    }
    if (text.size() > largest) {
        throw InvalidArgument{printable(platform::to_text(file)) + " is larger than " + std::to_string(most_mebibytes) +
                              " MiB"};
    }
    return text;
}

YamlNode read_yaml(const std::filesystem::path& file) {
    const std::string name = printable(platform::to_text(file));
    std::string text = with_question_marks_masked(read_small_file(file));
    if (!dsn::has(text, "\n")) { // Symfony takes a lone CR for a line's end, and yaml-cpp does not
        std::ranges::replace(text, '\r', '\n');
    }
    try {
        ParseLimits::check(text);
        std::vector<YAML::Node> documents = YAML::LoadAll(text);
        const auto filled = std::ranges::count_if(documents, [](const YAML::Node& node) { return !node.IsNull(); });
        if (filled == 0) {
            return {.location = name};
        }
        if (filled > 1) {
            throw InvalidArgument{name + ": it holds more than one YAML document"};
        }
        const auto root = std::ranges::find_if(documents, [](const YAML::Node& node) { return !node.IsNull(); });
        return Converter{name}.convert(*root, root->Mark(), "", 0);
    } catch (const YAML::Exception& error) {
        throw InvalidArgument{name + ":" + std::to_string(error.mark.line + 1) +
                              ": not valid YAML: " + printable(error.msg) + unseen_cause(text)};
    }
}

} // namespace consoomer::detail::messaging
