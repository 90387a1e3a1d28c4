#include "time_zone.hpp"

#include "platform/time_zone_folder.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>

namespace consoomer::detail::messaging {

namespace {

namespace chrono = std::chrono;

std::uint64_t big_endian(std::string_view bytes) {
    std::uint64_t value = 0;
    for (const char byte : bytes) {
        value = (value << 8U) | static_cast<unsigned char>(byte);
    }
    return value;
}

/// The header of one of a zone file's two blocks, which differ in the size of a time.
struct ZoneBlock {
    static constexpr std::size_t header_size = 44;

    std::size_t transitions = 0;
    std::size_t types = 0;
    /// With the header.
    std::size_t size = 0;

    static std::optional<ZoneBlock> read(std::string_view bytes, std::size_t time_size) {
        if (bytes.size() < header_size || !bytes.starts_with("TZif")) {
            return std::nullopt;
        }
        const auto count = [bytes](std::size_t index) { return big_endian(bytes.substr(20 + (4 * index), 4)); };
        const ZoneBlock block{count(3), count(4),
                              header_size + count(0) + count(1) + (count(2) * (time_size + 4)) +
                                  (count(3) * (time_size + 1)) + (count(4) * 6) + count(5)};
        return block.types > 0 && block.size <= bytes.size() ? std::optional{block} : std::nullopt;
    }
};

/// Reads a rule such as "CET-1CEST,M3.5.0,M10.5.0/3" from left to right.
class ZoneRule {
public:
    explicit ZoneRule(std::string_view text) : rest_{text} {}

    chrono::seconds offset_at(chrono::sys_seconds time) {
        skip_name();
        const chrono::seconds standard = -clock_time();
        skip_name();
        if (rest_.empty()) {
            return standard;
        }
        const chrono::seconds summer = rest_.starts_with(',') ? standard + chrono::hours{1} : -clock_time();
        const chrono::year year = chrono::year_month_day{chrono::floor<chrono::days>(time + standard)}.year();
        const chrono::sys_seconds begin = change_in(year) - standard;
        const chrono::sys_seconds end = change_in(year) - summer;
        return (begin < end ? time >= begin && time < end : time >= begin || time < end) ? summer : standard;
    }

private:
    bool take(char wanted) {
        const bool found = rest_.starts_with(wanted);
        rest_.remove_prefix(found ? 1 : 0);
        return found;
    }

    unsigned number() {
        std::uint16_t value = 0;
        const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
        rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
        return value;
    }

    void skip_name() {
        rest_.remove_prefix(std::min(rest_.size(), take('<') ? rest_.find('>') : rest_.find_first_of("+-,0123456789")));
        take('>');
    }

    chrono::seconds clock_time() {
        take('+');
        const int sign = take('-') ? -1 : 1;
        chrono::seconds time = chrono::hours{number()};
        time += chrono::minutes{take(':') ? number() : 0};
        time += chrono::seconds{take(':') ? number() : 0};
        return sign * time;
    }

    /// As the clocks show it.
    chrono::sys_seconds change_in(chrono::year year) {
        take(',');
        chrono::sys_days day = year / chrono::January / 1;
        if (take('M')) {
            const chrono::month month{number()};
            const unsigned week = take('.') ? number() : 1;
            const chrono::weekday weekday{take('.') ? number() : 0};
            day = week == 5 ? chrono::sys_days{year / month / weekday[chrono::last]}
                            : chrono::sys_days{year / month / weekday[week]};
        } else if (take('J')) { // counts from 1, and leaves out 29 February
            const unsigned nth = number();
            day += chrono::days{nth} - chrono::days{year.is_leap() && nth >= 60 ? 0 : 1};
        } else {
            day += chrono::days{number()};
        }
        return day + (take('/') ? clock_time() : chrono::hours{2});
    }

    std::string_view rest_;
};

std::string zone_file(std::string_view name) {
    constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-/";
    constexpr std::size_t longest_zone_name = 64;
    constexpr std::uintmax_t largest_file = 1U << 20U;
    if (name.size() > longest_zone_name || name.starts_with('/') ||
        name.find_first_not_of(allowed) != std::string_view::npos) {
        return {};
    }
    const std::filesystem::path folder = platform::time_zone_folder();
    const std::filesystem::path path = folder / name;
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    if (folder.empty() || error || size > largest_file) {
        return {};
    }
    std::string bytes(size, '\0');
    return std::ifstream{path, std::ios::binary}.read(bytes.data(), static_cast<std::streamsize>(size)) ? bytes : "";
}

} // namespace

std::optional<TimeZone> TimeZone::load(std::string_view name) {
    const std::string file = zone_file(name);
    const auto narrow = ZoneBlock::read(file, 4);
    const std::string_view bytes = std::string_view{file}.substr(narrow ? narrow->size : file.size());
    const auto block = ZoneBlock::read(bytes, 8);
    if (!block) {
        return std::nullopt;
    }
    const std::string_view times = bytes.substr(ZoneBlock::header_size);
    const std::string_view type_numbers = times.substr(8 * block->transitions);
    const std::string_view types = type_numbers.substr(block->transitions);
    const auto offset_of_type = [&](std::size_t type) {
        return chrono::seconds{static_cast<std::int32_t>(big_endian(types.substr(6 * (type % block->types), 4)))};
    };
    TimeZone zone;
    zone.transitions_.emplace_back(chrono::sys_seconds::min(), offset_of_type(0));
    for (std::size_t index = 0; index < block->transitions; ++index) {
        zone.transitions_.emplace_back(
            chrono::sys_seconds{chrono::seconds{static_cast<std::int64_t>(big_endian(times.substr(8 * index, 8)))}},
            offset_of_type(static_cast<unsigned char>(type_numbers[index])));
    }
    zone.rule_ = bytes.substr(block->size);
    std::erase(zone.rule_, '\n');
    return zone;
}

chrono::seconds TimeZone::offset_at(chrono::sys_seconds time) const {
    const auto next = std::ranges::upper_bound(transitions_, time, {}, [](const auto& each) { return each.first; });
    return next == transitions_.end() && !rule_.empty() ? ZoneRule{rule_}.offset_at(time) : std::prev(next)->second;
}

chrono::seconds TimeZone::offset_of(chrono::local_seconds shown) const {
    const chrono::sys_seconds as_utc{shown.time_since_epoch()};
    const chrono::seconds guess = offset_at(as_utc);
    const chrono::seconds better = offset_at(as_utc - guess);
    return offset_at(as_utc - better) == better ? better : std::min(guess, better);
}

} // namespace consoomer::detail::messaging
