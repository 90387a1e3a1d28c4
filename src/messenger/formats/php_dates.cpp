#include "php_dates.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/utc_time.hpp"
#include "platform/time_zone_folder.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace consoomer::detail::messaging {

namespace {

constexpr std::string_view decimal_digits = "0123456789";

// The values of `timezone_type`.
constexpr std::int64_t zone_by_offset = 1;
constexpr std::int64_t zone_by_abbreviation = 2;
constexpr std::int64_t zone_by_name = 3;

/// What PHP takes each abbreviation for, in whole minutes ahead of UTC.
std::optional<std::chrono::minutes> abbreviation_offset(std::string_view abbreviation) {
    static constexpr auto all = std::to_array<std::pair<int, std::string_view>>({
        // clang-format off
        {-720, " Y "}, {-660, " SST X "}, {-600, " AHST BDT HST W "}, {-570, " HDT HPT HWT "},
        {-540, " AHDT AKST YST V "}, {-480, " AKDT PST YDT YPT YWT U "}, {-437, " EMT "},
        {-420, " MST PDT PPT PWT YDDT T "}, {-360, " CST MDT MPT MWT PDDT S "}, {-336, " SJMT "}, {-329, " HMT "},
        {-314, " QMT "}, {-300, " CDT CPT CWT EST MDDT R "}, {-289, " PPMT "}, {-280, " SDMT "}, {-256, " CMT "},
        {-244, " FFMT "}, {-240, " AST CDDT EDT EPT EWT Q "}, {-238, " BMT "}, {-231, " SMT "}, {-230, " AMT "},
        {-220, " PMT "}, {-210, " NST "}, {-180, " ADT APT AWT EDDT P "}, {-150, " NDT NPT NWT "}, {-120, " ADDT O "},
        {-90, " NDDT "}, {-67, " FMT "}, {-60, " N "}, {-25, " DMT "}, {0, " GMT UCT UTC WET Z "},
        {60, " BST CET MET WAT WEST A "}, {84, " WMT "}, {95, " KMT "}, {96, " RMT "},
        {120, " BDST CAT CEST EET IST MEST SAST WAST WEMT B "}, {140, " JMT "}, {150, " MMT "}, {156, " LST "},
        {179, " TBMT "}, {180, " CEMT EAT EEST IDT MSK C "}, {205, " TMT "}, {240, " IDDT MSD D "}, {271, " MDST "},
        {300, " PKT E "}, {360, " PKST F "}, {417, " IMT "}, {420, " WIB G "}, {426, " PLMT "},
        {480, " AWST HKT WITA H "}, {510, " KST "}, {540, " AWDT HKST JST WIT I "}, {570, " ACST CAST "},
        {600, " AEST CHST GST JDT KDT K "}, {630, " ACDT "}, {660, " AEDT GDT L "}, {690, " NZMT "},
        {720, " NZST M "}, {780, " NZDT "} // clang-format on
    });
    const std::string word = fmt::format(" {} ", abbreviation);
    const auto* const found =
        std::ranges::find_if(all, [&word](const auto& each) { return each.second.find(word) != std::string::npos; });
    return found != all.end() ? std::optional{std::chrono::minutes{found->first}} : std::nullopt;
}

/// Such as "+01:00".
bool is_utc_offset(std::string_view text) {
    return text.size() == 6 && (text[0] == '+' || text[0] == '-') && text[3] == ':' && text[4] < '6' &&
           text.find_first_not_of(decimal_digits, 1) == 3 && text.find_last_not_of(decimal_digits) == 3;
}

std::string offset_text(std::chrono::seconds offset) {
    const auto minutes = std::chrono::duration_cast<std::chrono::minutes>(std::chrono::abs(offset)).count();
    return fmt::format("{}{:02}:{:02}", offset.count() < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

std::optional<std::string> interval_text(const PhpDocument& document, const PhpValue& object) {
    std::string text = "P";
    for (const auto& [name, unit] :
         {std::pair{"y", "Y"}, {"m", "M"}, {"d", "DT"}, {"h", "H"}, {"i", "M"}, {"s", "S"}}) {
        const PhpValue* count = document.property(object, name, PhpValue::Kind::integer);
        if (count == nullptr) {
            return std::nullopt;
        }
        text.append(count->text).append(unit);
    }
    const PhpValue* inverted = document.property(object, "invert", PhpValue::Kind::integer);
    return inverted != nullptr && inverted->text != "0" ? '-' + text : text;
}

} // namespace

std::optional<std::string> PhpDateReader::text_of(const PhpValue& object) {
    if (object.text == "DateInterval") {
        return interval_text(document_, object);
    }
    // By their properties, since classes such as Carbon extend PHP's.
    const PhpValue* zone_type = document_.property(object, "timezone_type", PhpValue::Kind::integer);
    if (zone_type == nullptr) {
        return std::nullopt;
    }
    const std::string_view zone = document_.text_property(object, "timezone");
    if (object.text == "DateTimeZone") {
        return std::string{zone};
    }
    return date_text(document_.text_property(object, "date"), zone_type->integer().value_or(0), zone);
}

std::optional<std::string> PhpDateReader::date_text(std::string_view date, std::int64_t zone_type,
                                                    std::string_view zone) {
    constexpr std::size_t after_year = std::string_view{"-01-31 09:30:00.000000"}.size();
    date.remove_prefix(date.starts_with('+') ? 1 : 0);
    if (date.size() <= after_year) {
        return std::nullopt;
    }
    const std::string_view year_text = date.substr(0, date.size() - after_year);
    const std::string_view rest = date.substr(year_text.size());
    const std::string_view fraction = rest.substr(rest.size() - 7);
    const auto year = dsn::to_number<std::int64_t>(year_text);
    if (!year || fraction.find_last_not_of(decimal_digits) != 0 || fraction.front() != '.') {
        return std::nullopt;
    }
    // The calendar repeats after 400 years, and so do a zone's offsets far from today.
    const std::int64_t like_year = *year < 0 ? 400 + (*year % 400) : std::min(*year, 9600 + (*year % 400));
    const auto shown = parse_utc(fmt::format("{:04}{}", like_year, rest));
    if (!shown) {
        return std::nullopt;
    }
    std::string offset{zone.substr(0, 6)};
    if (zone_type == zone_by_name) {
        offset = offset_text(offset_in(zone, std::chrono::local_seconds{shown->time_since_epoch()}));
    } else if (const auto known = abbreviation_offset(zone); known && zone_type == zone_by_abbreviation) {
        offset = offset_text(*known);
    } else if (zone_type != zone_by_offset || !is_utc_offset(offset)) {
        throw DecodeError{"a date has the unknown time zone " + in_quotes(zone)};
    }
    return fmt::format("{}{}T{}{}{}", year_text, rest.substr(0, 6), rest.substr(7, 8),
                       fraction == ".000000" ? "" : fraction, offset);
}

std::chrono::seconds PhpDateReader::offset_in(std::string_view zone, std::chrono::local_seconds shown) {
    constexpr std::size_t most_zones = 1000;
    if (zone == "UTC") {
        return {};
    }
    if (!zones_.contains(zone)) {
        auto loaded = zones_.size() < most_zones ? TimeZone::load(zone) : std::nullopt;
        if (!loaded) {
            throw DecodeError{"a date has the time zone " + in_quotes(zone) + ", which this system lacks; " +
                              std::string{platform::how_to_get_time_zones}};
        }
        zones_.emplace(zone, std::move(*loaded));
    }
    return zones_.at(zone).offset_of(shown);
}

std::optional<std::string> php_date(std::string_view class_name, std::string_view text) {
    constexpr std::size_t whole_seconds = std::string_view{"2026-01-31T09:30:00"}.size();
    const auto shown = parse_utc(text);
    if (!shown || std::string_view{"Tt "}.find(text[10]) == std::string_view::npos) {
        return std::nullopt;
    }
    std::string_view zone = text.substr(whole_seconds);
    std::string_view fraction;
    if (zone.starts_with('.')) {
        fraction = zone.substr(1, zone.find_first_not_of(decimal_digits, 1) - 1);
        zone.remove_prefix(1 + fraction.size());
    }
    const bool is_utc = zone == "Z" || zone == "z";
    if (!is_utc && !(is_utc_offset(zone) && zone.substr(1, 2) < "24")) {
        return std::nullopt;
    }
    return php_object_start(class_name, 3) + php_string("date") +
           php_string(fmt::format("{}.{:0<6}", format_utc(*shown, ' '), fraction.substr(0, 6))) +
           php_string("timezone_type") + php_integer(is_utc ? zone_by_name : zone_by_offset) + php_string("timezone") +
           php_string(is_utc ? "UTC" : zone) + '}';
}

} // namespace consoomer::detail::messaging
