#pragma once

#include "placeholders.hpp"
#include "yaml_tree.hpp"

#include <string>

namespace consoomer::detail::messaging {

/// One URL that says all that the settings of a Doctrine connection do. Throws `InvalidArgument`.
std::string url_of_connection(const YamlNode& connection, const Application& application, Placeholders& placeholders);

/// For a DATABASE_URL whose use in doctrine.yaml is not known. The stock file resolves it, which fills in the kernel's
/// parameters and makes one `%` of two. A URL that cannot be meant for that keeps its other `%` signs.
std::string resolved_database_url(std::string url, const Application& application);

} // namespace consoomer::detail::messaging
