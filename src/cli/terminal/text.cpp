#include "text.hpp"

#include "common/utc_time.hpp"
#include "platform/cli/streams.hpp"
#include <consoomer/detail/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace consoomer::cli {
namespace {

constexpr std::string_view ellipsis = "...";

struct Glyph {
    std::size_t bytes = 1;
    std::size_t cells = 1;
};

/// These reorder the rest of the line, although the C library calls them printable.
bool changes_direction(char32_t c) {
    return (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

/// The character that `text` starts with, if a terminal would do no more than show it.
std::optional<Glyph> first_glyph(std::string_view text) {
    const std::size_t bytes = text.empty() ? 0 : detail::utf8_length(text);
    if (bytes == 0) {
        return std::nullopt;
    }
    char32_t c = static_cast<unsigned char>(text.front()) & (bytes == 1 ? 0x7FU : 0x7FU >> bytes);
    for (const char following : text.substr(1, bytes - 1)) {
        c = (c << 6U) | (static_cast<unsigned char>(following) & 0x3FU);
    }
    const int cells = c == 0 || changes_direction(c) ? -1 : detail::platform::cells_of(c);
    return cells < 0 ? std::nullopt : std::optional{Glyph{bytes, static_cast<std::size_t>(cells)}};
}

/// The length in bytes of the longest start of `text` that fits `cells`.
std::size_t bytes_within(std::string_view text, std::size_t cells) {
    std::size_t bytes = 0;
    while (bytes < text.size()) {
        const Glyph glyph = first_glyph(text.substr(bytes)).value_or(Glyph{});
        if (glyph.cells > cells) {
            break;
        }
        cells -= glyph.cells;
        bytes += glyph.bytes;
    }
    return bytes;
}

std::string escape_of(char byte) {
    switch (byte) {
    case '\n':
        return "\\n";
    case '\r':
        return "\\r";
    case '\t':
        return "\\t";
    default:
        return fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
}

} // namespace

std::string escaped(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const auto glyph = first_glyph(text);
        const std::size_t bytes = glyph.value_or(Glyph{}).bytes;
        result += glyph ? std::string{text.substr(0, bytes)} : escape_of(text.front());
        text.remove_prefix(bytes);
    }
    return result;
}

std::size_t display_width(std::string_view text) {
    std::size_t cells = 0;
    while (!text.empty()) {
        const Glyph glyph = first_glyph(text).value_or(Glyph{});
        cells += glyph.cells;
        text.remove_prefix(glyph.bytes);
    }
    return cells;
}

std::string cut_end(std::string_view text, std::size_t width) {
    if (bytes_within(text, width) == text.size()) {
        return std::string{text};
    }
    const std::size_t kept = width - std::min(width, ellipsis.size());
    return fmt::format("{}{}", text.substr(0, bytes_within(text, kept)), ellipsis);
}

std::string cut_start(std::string_view text, std::size_t width) {
    std::size_t cells = display_width(text);
    if (cells <= width) {
        return std::string{text};
    }
    while (!text.empty() && cells + ellipsis.size() > width) {
        const Glyph glyph = first_glyph(text).value_or(Glyph{});
        cells -= glyph.cells;
        text.remove_prefix(glyph.bytes);
    }
    return fmt::format("{}{}", ellipsis, text);
}

std::string hanging(std::string_view lead, std::string_view text, std::size_t width) {
    const std::size_t indent = display_width(lead);
    std::string result{lead};
    std::size_t column = indent;
    for (bool first = true; !text.empty(); first = false) {
        const std::string_view word = text.substr(0, text.find(' '));
        text.remove_prefix(std::min(text.size(), word.size() + 1));
        const std::size_t cells = display_width(word);
        if (!first && column + 1 + cells > width) {
            result.append(1, '\n').append(indent, ' ');
            column = indent;
        } else if (!first) {
            result += ' ';
            ++column;
        }
        result += word;
        column += cells;
    }
    result.erase(result.find_last_not_of(' ') + 1);
    return result + '\n';
}

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string brief_age(std::chrono::seconds age) {
    using namespace std::chrono;
    if (age < minutes{2}) {
        return fmt::format("{}s", age.count());
    }
    if (age < hours{2}) {
        return fmt::format("{}m", floor<minutes>(age).count());
    }
    return age < days{2} ? fmt::format("{}h", floor<hours>(age).count()) : fmt::format("{}d", floor<days>(age).count());
}

std::string utc_time(std::chrono::system_clock::time_point time) {
    return detail::format_utc(std::chrono::floor<std::chrono::seconds>(time)) + 'Z';
}

std::string mentioned(std::string_view argument) {
    constexpr std::size_t longest = 60;
    if (argument.find_first_of(":@=") != std::string_view::npos) {
        return "(not shown, as it may hold a password)";
    }
    return fmt::format("'{}'", cut_end(escaped(argument), longest));
}

} // namespace consoomer::cli
