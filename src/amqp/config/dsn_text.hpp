#pragma once

#include "common/real_number.hpp"
#include <consoomer/errors.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <vector>

// Text handling for DSNs. None of it depends on the locale.
namespace consoomer::detail::dsn {

/// Symfony's DSN is read as PHP reads it, so that both name the same things.
enum class Dialect { consoomer, symfony };

inline constexpr std::size_t npos = std::string_view::npos;

/// `what` must quote nothing from the authority and no value from the query: in a mangled DSN either can hold the
/// password.
[[noreturn]] inline void refuse(const std::string& what) {
    throw InvalidArgument{what};
}

constexpr bool has(std::string_view text, std::string_view part) {
    return text.find(part) != npos;
}

constexpr bool is_digits(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == npos;
}

/// Whether `text` holds only ASCII letters, digits and the characters of `others`.
constexpr bool is_word(std::string_view text, std::string_view others) {
    return std::ranges::all_of(text, [others](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || others.find(c) != npos;
    });
}

inline std::string lower_case(std::string_view text) {
    std::string result{text};
    for (char& c : result) {
        c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    return result;
}

inline std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (std::size_t end = text.find(separator); end != npos; end = text.find(separator)) {
        parts.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.push_back(text);
    return parts;
}

/// The number, if `text` is one that fits and nothing else.
template <class Number, class... Base>
std::optional<Number> to_number(std::string_view text, Base... base) {
    if constexpr (std::is_floating_point_v<Number>) {
        return to_real<Number>(text);
    } else {
        Number number{};
        const char* const end = text.data() + text.size();
        const auto result = std::from_chars(text.data(), end, number, base...); // NOLINT(*-stringview-data-usage)
        return result.ec == std::errc{} && result.ptr == end ? std::optional{number} : std::nullopt;
    }
}

/// `where` names the part for an error. PHP keeps a '%' that starts no escape, so Symfony's dialect does too.
inline std::string percent_decoded(std::string_view text, Dialect dialect, const std::string& where) {
    std::string result;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const bool escape = text[i] == '%' && i + 2 < text.size();
        if (const auto byte = escape ? to_number<unsigned char>(text.substr(i + 1, 2), 16) : std::nullopt) {
            result += static_cast<char>(*byte);
            i += 2;
        } else if (text[i] != '%' || dialect == Dialect::symfony) {
            result += text[i];
        } else {
            refuse(where + " has a '%' without two hex digits after it; percent-encode it as %25");
        }
    }
    return result;
}

/// Like `percent_decoded`, for the parts in which PHP reads '+' as a space.
inline std::string form_decoded(std::string_view text, Dialect dialect, const std::string& where) {
    std::string spaced{text};
    if (dialect == Dialect::symfony) {
        std::ranges::replace(spaced, '+', ' ');
    }
    return percent_decoded(spaced, dialect, where);
}

inline std::string percent_encoded(std::string_view text, std::string_view kept = "-._~") {
    constexpr std::string_view digits = "0123456789ABCDEF";
    std::string result;
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        if (is_word({&c, 1}, kept)) {
            result += c;
        } else {
            result += {'%', digits[byte >> 4U], digits[byte & 0xFU]};
        }
    }
    return result;
}

/// Without white space at either end, counting what editors and web pages add: a byte order mark, and no-break and
/// zero-width spaces.
constexpr std::string_view trimmed(std::string_view text) {
    constexpr std::array<std::string_view, 9> blanks{" ",  "\t",           "\r",       "\n",          "\f",
                                                     "\v", "\xEF\xBB\xBF", "\xC2\xA0", "\xE2\x80\x8B"};
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view blank : blanks) {
            text.remove_prefix(text.starts_with(blank) ? blank.size() : 0);
            text.remove_suffix(text.ends_with(blank) ? blank.size() : 0);
        }
    }
    return text;
}

/// Counts typographic quotes too.
constexpr bool has_quote_at_an_end(std::string_view text) {
    constexpr std::array<std::string_view, 7> quotes{"\"",           "'",           "`", "\xE2\x80\x98", "\xE2\x80\x99",
                                                     "\xE2\x80\x9C", "\xE2\x80\x9D"};
    return std::ranges::any_of(
        quotes, [text](std::string_view quote) { return text.starts_with(quote) || text.ends_with(quote); });
}

/// Refuses a raw name or value with something in it that was meant for a shell or a config file. Taken literally, it
/// would declare and consume a queue that nobody sends to.
inline void refuse_leftovers(std::string_view raw, const std::string& where) {
    if (trimmed(raw) != raw) {
        refuse(where + " starts or ends with white space; remove it, or write a space as %20");
    }
    if (has(raw, " #")) {
        refuse(where + " is followed by a comment; remove it, or write the space as %20");
    }
    if (has_quote_at_an_end(raw)) {
        refuse(where + " has leftover quotes; remove them, or percent-encode them");
    }
    if (raw.ends_with('\\')) {
        refuse(where + " ends in a backslash, as if escaped for a shell; remove it, or write it as %5C");
    }
    if (raw.size() > 2 && raw.starts_with('$') && raw.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", 1) == npos) {
        refuse(where + " is a $VAR that nothing has expanded; put its value there, or write the '$' as %24");
    }
}

inline std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const char c : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + static_cast<std::size_t>(c != to[i - 1]);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

/// For an error: "; did you mean 'name'?" with a name that is close to `typed`, or that it is a part of. Empty if there
/// is none.
inline std::string suggestion(std::string_view typed, const std::vector<std::string_view>& names) {
    const std::string word = lower_case(typed.substr(0, 64));
    const std::size_t slips = std::clamp<std::size_t>(word.size() / 3, 1, 3);
    const auto distance_to = [&](std::string_view name) {
        const std::size_t distance = edit_distance(word, name);
        return distance <= slips || (word.size() > 2 && has(name, word)) ? distance : npos;
    };
    const auto nearest = std::ranges::min_element(names, {}, distance_to);
    return nearest == names.end() || distance_to(*nearest) == npos ? ""
                                                                   : "; did you mean '" + std::string{*nearest} + "'?";
}

} // namespace consoomer::detail::dsn
