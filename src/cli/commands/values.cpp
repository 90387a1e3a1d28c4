#include "values.hpp"

#include "amqp/config/dsn_text.hpp"
#include "cli/terminal/errors.hpp"
#include "cli/terminal/text.hpp"
#include <consoomer/duration.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

namespace consoomer::cli {
namespace {

struct Unit {
    std::string_view name;
    double milliseconds;
};

// "ms" and "min" come before "m", which they start with.
constexpr std::array units{Unit{"ms", 1},   Unit{"s", 1e3},    Unit{"min", 60e3},
                           Unit{"m", 60e3}, Unit{"h", 3600e3}, Unit{"d", 86400e3}};

std::optional<double> milliseconds_in(std::string_view text) {
    double total = 0;
    do {
        const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
        const auto number = detail::dsn::to_number<double>(digits);
        text.remove_prefix(digits.size());
        // NOLINTNEXTLINE(readability-qualified-auto): an array's iterator is no pointer in MSVC
        const auto unit = std::ranges::find_if(units, [text](const Unit& u) { return text.starts_with(u.name); });
        if (!number || unit == units.end()) {
            return std::nullopt;
        }
        total += *number * unit->milliseconds;
        text.remove_prefix(unit->name.size());
    } while (!text.empty());
    return total;
}

} // namespace

std::chrono::milliseconds parse_duration(std::string_view flag, std::string_view text) {
    const auto milliseconds = text == "0" ? 0.0 : milliseconds_in(text);
    if (!milliseconds) {
        throw UsageError{fmt::format("{} takes a time with a unit, such as 1500ms, 30s, 5m, 2h or 1d, not {}", flag,
                                     mentioned(text))};
    }
    if (std::chrono::duration<double, std::milli>{*milliseconds} > detail::longest_ttl) {
        throw UsageError{fmt::format("{} takes at most ten years (3650d), not {}", flag, mentioned(text))};
    }
    return std::chrono::milliseconds{std::llround(*milliseconds)};
}

RetryDelays parse_delays(std::string_view flag, std::string_view text) {
    RetryDelays delays;
    if (text == "none") {
        return delays;
    }
    for (const std::string_view time : detail::dsn::split(text, ',')) {
        delays.push_back(parse_duration(flag, detail::dsn::trimmed(time)));
    }
    return delays;
}

RateLimit parse_rate(std::string_view flag, std::string_view text) {
    const std::size_t slash = text.find('/');
    const auto count = detail::dsn::to_number<std::int64_t>(text.substr(0, slash));
    std::string period{slash == std::string_view::npos ? "s" : text.substr(slash + 1)};
    if (std::ranges::find(units, period, &Unit::name) != units.end()) {
        period.insert(0, "1");
    }
    if (!count || *count < 1 || milliseconds_in(period).value_or(0) < 1) {
        throw UsageError{fmt::format("{} takes a whole number of 1 or more in a time, such as 100/s or 30/5m, not {}",
                                     flag, mentioned(text))};
    }
    return {static_cast<std::size_t>(*count), parse_duration(flag, period)};
}

std::int64_t parse_integer(std::string_view flag, std::string_view text, std::int64_t least, std::int64_t most) {
    const auto number = detail::dsn::to_number<std::int64_t>(text);
    if (!number || *number < least || *number > most) {
        const std::string range = most == std::numeric_limits<std::int64_t>::max()
                                      ? fmt::format("of {} or more", least)
                                      : fmt::format("from {} to {}", least, most);
        throw UsageError{fmt::format("{} takes a whole number {}, not {}", flag, range, mentioned(text))};
    }
    return *number;
}

} // namespace consoomer::cli
