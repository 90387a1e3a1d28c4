#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

/// A zone of the system's time zone database, whose files RFC 8536 describes. It does the job of
/// `std::chrono::locate_zone`, which GCC 12's library lacks.
class TimeZone {
public:
    /// Nothing if the system has no zone of that name, such as "Europe/Paris". Any text is safe to pass.
    static std::optional<TimeZone> load(std::string_view name);

    /// How far ahead of UTC the zone is when its clocks show that time. If they show it twice, it is the one that
    /// PHP reads: the second east of Greenwich, and the first west of it.
    [[nodiscard]] std::chrono::seconds offset_of(std::chrono::local_seconds shown) const;

private:
    [[nodiscard]] std::chrono::seconds offset_at(std::chrono::sys_seconds time) const;

    /// In order, each with the offset from then on. The first is at the beginning of time.
    std::vector<std::pair<std::chrono::sys_seconds, std::chrono::seconds>> transitions_;
    /// For the time after the last one, in the form of the variable TZ; may be empty.
    std::string rule_;
};

} // namespace consoomer::detail::messaging
