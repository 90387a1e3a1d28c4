#pragma once

#include <consoomer/messenger/config.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail::messaging {

/// Without the backslash that a routing key or a declared name may start with.
inline std::string_view unrooted(std::string_view name) {
    return name.substr(name.starts_with('\\') ? 1 : 0);
}

/// The routes of the type and of all its interfaces, and only without any, the nearest wildcard's.
std::vector<std::string> routes_of(const messenger::Config& config, std::string_view type_name,
                                   const std::vector<std::string>& interfaces);

} // namespace consoomer::detail::messaging
