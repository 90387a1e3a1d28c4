// The grammar of .env files, quirks included: a value must be the one that PHP gets.
#include "dotenv.hpp"

#include "text_editing.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// A place in a text whose line ends are all "\n".
class DotenvCursor {
public:
    DotenvCursor(std::string_view text, std::string file)
        : text_{replaced(replaced(text, "\r\n", "\n"), "\r", "\n")}, file_{std::move(file)} {
        if (dsn::has(text_, {"\0", 1})) {
            throw InvalidArgument{file_ + ": it has NUL bytes, as UTF-16 does; save it as UTF-8"};
        }
        skip("\xEF\xBB\xBF");
    }

    [[nodiscard]] std::string_view rest() const { return std::string_view{text_}.substr(at_); }
    [[nodiscard]] bool at_end() const { return at_ == text_.size(); }
    [[nodiscard]] bool at_one_of(std::string_view set) const { return !at_end() && dsn::has(set, rest().substr(0, 1)); }
    [[nodiscard]] char previous() const { return text_[at_ - 1]; }
    [[nodiscard]] std::string location() const { return file_ + ":" + std::to_string(line_); }
    [[nodiscard]] InvalidArgument refusal(const std::string& reason) const {
        return InvalidArgument{location() + ": " + reason};
    }

    std::string_view take(std::size_t count) {
        const std::string_view taken = rest().substr(0, count);
        line_ += static_cast<std::size_t>(std::ranges::count(taken, '\n'));
        at_ += taken.size();
        return taken;
    }
    std::string_view take_all(std::string_view set) { return take(rest().find_first_not_of(set)); }
    bool skip(std::string_view word) { return rest().starts_with(word) && !take(word.size()).empty(); }

private:
    std::string text_;
    std::string file_;
    std::size_t at_ = 0;
    std::size_t line_ = 1;
};

void skip_blank_lines(DotenvCursor& in) {
    for (in.take_all(php_blanks); in.skip("#"); in.take_all(php_blanks)) {
        in.take(in.rest().find('\n'));
    }
}

std::string read_name(DotenvCursor& in) {
    if (in.skip("export ") || in.skip("export\t")) {
        in.take_all(" \t");
    }
    const std::string name{in.take(variable_name_length(in.rest()))};
    if (!name.empty() && in.skip("=")) {
        return name;
    }
    if (in.rest().starts_with("\xC2\xA0")) {
        throw in.refusal("this line has a no-break space; remove it");
    }
    const bool spaced = !in.take_all(" \t").empty() && in.skip("=");
    throw in.refusal(spaced ? "Symfony allows no space before the '='"
                            : "expected NAME=value, with a name of letters, digits and underscores, or a # comment");
}

std::string read_single_quoted(DotenvCursor& in) {
    const std::size_t end = in.rest().find('\'');
    if (end == dsn::npos) {
        throw in.refusal("a ' is never closed");
    }
    return std::string{in.take(end + 1).substr(0, end)};
}

std::string read_double_quoted(DotenvCursor& in) {
    const std::string_view rest = in.rest();
    std::size_t end = rest.find('"');
    while (end != dsn::npos && rest.substr(0, end).ends_with('\\') && !rest.substr(0, end).ends_with(R"(\\)")) {
        end = rest.find('"', end + 1);
    }
    if (end == dsn::npos) {
        throw in.refusal("a \" is never closed");
    }
    const std::string_view text = in.take(end + 1).substr(0, end);
    return replaced(replaced(replaced(text, R"(\")", "\""), R"(\r)", "\r"), R"(\n)", "\n");
}

std::string read_unquoted(DotenvCursor& in) {
    std::string text;
    std::size_t open_brackets = 0;
    while (!in.at_end() && !in.at_one_of("\n")) {
        const bool comment = in.at_one_of("#") && (in.previous() == ' ' || in.previous() == '\t');
        if (open_brackets == 0 && (comment || in.at_one_of("\"'"))) {
            break;
        }
        if (in.rest().starts_with(R"(\")") || in.rest().starts_with(R"(\')")) {
            in.take(1);
        } else if (in.at_one_of("(") && (open_brackets > 0 || text.ends_with('$'))) {
            ++open_brackets;
        } else if (in.at_one_of(")") && open_brackets > 0) {
            --open_brackets;
        }
        text += in.take(1);
    }
    text.erase(text.find_last_not_of(php_blanks) + 1);
    if (text.find_first_of(php_blanks) != dsn::npos && !dsn::has(text, "$") && !dsn::has(text, R"(\\)")) {
        throw in.refusal("a value with spaces needs quotes around it");
    }
    return text;
}

std::vector<DotenvEntry::Part> read_value(DotenvCursor& in) {
    const bool spaced = !in.take_all(" \t").empty();
    std::vector<DotenvEntry::Part> parts;
    for (bool comment = in.at_one_of("#"); !comment && !in.at_end() && !in.at_one_of("\n");) {
        if (spaced) {
            throw in.refusal("Symfony allows no space after the '='");
        }
        if (in.skip("'")) {
            parts.push_back({read_single_quoted(in), false});
        } else if (in.skip("\"")) {
            parts.push_back({read_double_quoted(in), true});
        } else {
            parts.push_back({read_unquoted(in), true});
            comment = in.at_one_of("#");
        }
    }
    return parts;
}

/// Skips white space and comments, and then `token` if that follows.
bool skip_php(DotenvCursor& in, std::string_view token) {
    for (in.take_all(php_blanks);; in.take_all(php_blanks)) {
        if (in.skip("#") || in.skip("//")) {
            in.take(in.rest().find('\n'));
        } else if (in.skip("/*")) {
            in.take(in.rest().find("*/"));
            in.skip("*/");
        } else {
            return in.skip(token);
        }
    }
}

void expect_php(const DotenvCursor& in, bool found) {
    if (!found) {
        throw in.refusal("only an array of plain values can be read without PHP, as 'composer dump-env' writes it");
    }
}

std::string read_php_literal(DotenvCursor& in) {
    if (skip_php(in, "true")) {
        return "1";
    }
    if (in.skip("false")) {
        return "";
    }
    if (!in.at_one_of("'\"")) {
        const std::string_view number = in.take_all("-0123456789.");
        expect_php(in, !number.empty());
        return std::string{number};
    }
    const std::string quote{in.take(1)};
    std::string text;
    while (!in.skip(quote)) {
        const bool escaped = in.rest().starts_with(R"(\\)") || in.rest().starts_with('\\' + quote);
        expect_php(in, !in.at_end() && (escaped || quote == "'" || !in.at_one_of("$\\")));
        text += in.take(escaped ? 2 : 1).back();
    }
    return text;
}

} // namespace

std::size_t variable_name_length(std::string_view text) {
    const std::size_t first = text.find_first_not_of('_');
    if (first == dsn::npos || dsn::is_digits(text.substr(first, 1)) || !dsn::is_word(text.substr(first, 1), "")) {
        return 0;
    }
    const auto is_part = [](char c) { return dsn::is_word({&c, 1}, "_"); };
    return static_cast<std::size_t>(std::ranges::find_if_not(text, is_part) - text.begin());
}

std::vector<DotenvEntry> parse_dotenv(std::string_view text, const std::string& file) {
    DotenvCursor in{text, file};
    std::vector<DotenvEntry> entries;
    for (skip_blank_lines(in); !in.at_end(); skip_blank_lines(in)) {
        DotenvEntry& entry = entries.emplace_back(DotenvEntry{.location = in.location()});
        entry.name = read_name(in);
        entry.parts = read_value(in);
    }
    return entries;
}

std::vector<DotenvEntry> parse_dumped_dotenv(std::string_view text, const std::string& file) {
    DotenvCursor in{text, file};
    expect_php(in, skip_php(in, "<?php"));
    if (skip_php(in, "declare")) {
        in.take(in.rest().find(';'));
        in.skip(";");
    }
    expect_php(in, skip_php(in, "return"));
    const std::string_view closing = skip_php(in, "array") ? ")" : "]";
    expect_php(in, skip_php(in, closing == ")" ? "(" : "["));
    std::vector<DotenvEntry> entries;
    for (bool separated = true; !skip_php(in, closing); separated = skip_php(in, ",")) {
        expect_php(in, separated);
        DotenvEntry& entry = entries.emplace_back(DotenvEntry{.location = in.location()});
        entry.name = read_php_literal(in);
        expect_php(in, skip_php(in, "=>"));
        entry.parts.push_back({read_php_literal(in), false});
    }
    expect_php(in, skip_php(in, ";"));
    return entries;
}

} // namespace consoomer::detail::messaging
