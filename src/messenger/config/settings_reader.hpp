#pragma once

#include "merging.hpp"
#include "placeholders.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// What Symfony's settings mean to a bus. Throws `InvalidArgument`, except for what is wrong with one transport alone,
/// which it notes in that transport's `source`.
messenger::Config config_of(const MergedSettings& settings, const Application& application, Placeholders& placeholders);

} // namespace consoomer::detail::messaging
