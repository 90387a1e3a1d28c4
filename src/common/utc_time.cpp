#include "utc_time.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::detail {

std::string format_utc(std::chrono::sys_seconds time, char separator) {
    const auto midnight = std::chrono::floor<std::chrono::days>(time);
    const std::chrono::year_month_day date{midnight};
    const std::chrono::hh_mm_ss clock{time - midnight};
    return fmt::format("{:04}-{:02}-{:02}{}{:02}:{:02}:{:02}", int{date.year()}, unsigned{date.month()},
                       unsigned{date.day()}, separator, clock.hours().count(), clock.minutes().count(),
                       clock.seconds().count());
}

std::optional<std::chrono::sys_seconds> parse_utc(std::string_view text) {
    constexpr std::string_view shape = "0000-00-00?00:00:00";
    const auto fits = [](char wanted, char c) {
        return wanted == '0' ? c >= '0' && c <= '9' : wanted == '?' || c == wanted;
    };
    if (text.size() < shape.size() || !std::equal(shape.begin(), shape.end(), text.begin(), fits)) {
        return std::nullopt;
    }
    const auto pair = [text](std::size_t at) { return ((text[at] - '0') * 10) + text[at + 1] - '0'; };
    const std::chrono::year_month_day date = std::chrono::year{(pair(0) * 100) + pair(2)} / pair(5) / pair(8);
    if (!date.ok() || pair(11) > 23 || pair(14) > 59 || pair(17) > 60) {
        return std::nullopt;
    }
    return std::chrono::sys_days{date} + std::chrono::seconds{(((pair(11) * 60) + pair(14)) * 60) + pair(17)};
}

} // namespace consoomer::detail
