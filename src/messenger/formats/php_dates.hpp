#pragma once

#include "php_document.hpp"
#include "time_zone.hpp"

#include <map>

// PHP's dates, which hold a local time and a zone, and their text in RFC 3339.
namespace consoomer::detail::messaging {

/// For one document, during which it keeps the zones that it has loaded.
class PhpDateReader {
public:
    explicit PhpDateReader(const PhpDocument& document) : document_{document} {}

    /// The text that Symfony's JSON has for a date, a time zone or an interval, and nothing for another object. A date
    /// keeps its fraction of a second, if it has one. Throws `DecodeError` for a zone that this system lacks.
    std::optional<std::string> text_of(const PhpValue& object);

private:
    std::optional<std::string> date_text(std::string_view date, std::int64_t zone_type, std::string_view zone);
    std::chrono::seconds offset_in(std::string_view zone, std::chrono::local_seconds shown);

    const PhpDocument& document_;
    std::map<std::string_view, TimeZone> zones_;
};

/// An object of that class, or nothing unless the text is a date and time in RFC 3339.
std::optional<std::string> php_date(std::string_view class_name, std::string_view text);

} // namespace consoomer::detail::messaging
