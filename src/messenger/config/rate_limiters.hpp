#pragma once

#include "merging.hpp"
#include "placeholders.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// The limiter that a transport's `rate_limiter` names. Throws `InvalidArgument` unless a worker can honour it by
/// counting for itself.
messenger::RateLimiterConfig rate_limiter_named(const YamlNode& name, const MergedSettings& settings,
                                                Placeholders& placeholders);

} // namespace consoomer::detail::messaging
