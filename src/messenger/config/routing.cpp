#include "routing.hpp"

namespace consoomer::detail::messaging {

std::vector<std::string> routes_of(const messenger::Config& config, std::string_view type_name,
                                   const std::vector<std::string>& interfaces) {
    std::vector<std::string> transports;
    const auto add_routes = [&](std::string_view key) {
        for (const auto& [type, names] : config.routing) {
            if (unrooted(type) == key) {
                transports.insert(transports.end(), names.begin(), names.end());
            }
        }
    };
    add_routes(type_name);
    for (const std::string& interface : interfaces) {
        add_routes(interface);
    }
    for (std::string_view rest = type_name; transports.empty() && !rest.empty();) {
        const std::size_t separator = rest.rfind('\\');
        rest = rest.substr(0, separator == std::string_view::npos ? 0 : separator);
        add_routes(rest.empty() ? "*" : std::string{rest} + "\\*");
    }
    return transports;
}

} // namespace consoomer::detail::messaging
