#pragma once

#include <consoomer/duration.hpp>

#include <algorithm>
#include <optional>

namespace consoomer::detail::messaging {

/// Nothing stands for never.
inline std::optional<Clock::time_point> earlier_of(std::optional<Clock::time_point> one,
                                                   std::optional<Clock::time_point> other) {
    if (one && other) {
        return std::min(*one, *other);
    }
    return one ? one : other;
}

} // namespace consoomer::detail::messaging
