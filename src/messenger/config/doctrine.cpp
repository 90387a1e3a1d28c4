#include "doctrine.hpp"

#include "scheme.hpp"
#include "text_editing.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"

#include <algorithm>

namespace consoomer::detail::messaging {

namespace {

std::string path_in_url(const std::string& path) {
    return dsn::percent_encoded(path, "/-._~");
}

bool names_drive(const std::string& encoded_path) {
    return platform::starts_with_drive(replaced(replaced(encoded_path, "%3A", ":"), "%5C", "/"));
}

std::string url_of_parts(const YamlNode& connection, Placeholders& placeholders) {
    const auto part = [&](std::string_view name, const std::string& otherwise = {}) {
        const std::string text = placeholders.text(connection.find(name));
        return text.empty() ? otherwise : text;
    };
    const std::string driver = replaced(replaced(part("driver", "pdo_mysql"), "pdo_", ""), "mysqli", "mysql");
    if (driver.starts_with("sqlite")) {
        return "sqlite:///" + path_in_url(part("path"));
    }
    const std::string host = part("host", "localhost");
    const bool is_ipv6 = dsn::has(host, ":") && !host.starts_with('[');
    const std::string password = part("password");
    const std::string port = part("port");
    return driver + "://" + dsn::percent_encoded(part("user", "root")) + (password.empty() ? "" : ":") +
           dsn::percent_encoded(password) + '@' + (is_ipv6 ? '[' + host + ']' : dsn::percent_encoded(host, "-._[]:")) +
           (port.empty() ? "" : ":") + port + '/' + dsn::percent_encoded(part("dbname"));
}

} // namespace

std::string url_of_connection(const YamlNode& connection, const Application& application, Placeholders& placeholders) {
    std::string url = placeholders.text(connection.find("url"));
    if (url.empty() && connection.find("dbname") == nullptr && connection.find("path") == nullptr) {
        throw connection.refusal("this connection has no url, and no dbname or path");
    }
    if (url.empty()) {
        url = url_of_parts(connection, placeholders);
    }
    if (dsn::has(scheme_of(url), "sqlite")) {
        // To Doctrine, three slashes begin a relative path, and PHP's console is run from the application's folder.
        const std::size_t path = url.find("://") + 4;
        if (path < url.size() && url[path - 1] == '/' && url[path] != '/' && !dsn::has(url, ":memory:") &&
            !names_drive(url.substr(path))) {
            url.insert(path, path_in_url(platform::to_text(application.folder)) + '/');
        }
        return url;
    }
    const std::size_t mark = std::min(url.find('?'), url.size());
    std::string query; // of two settings with one name the later counts, which is the URL's
    for (const char* name : {"unix_socket", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl"}) {
        if (const std::string value = placeholders.text(connection.find(name)); !value.empty()) {
            query.append("&").append(name).append("=").append(dsn::percent_encoded(value));
        }
    }
    query += mark < url.size() ? '&' + url.substr(mark + 1) : "";
    return url.substr(0, mark) + dsn::percent_encoded(placeholders.text(connection.find("dbname_suffix"))) +
           (query.empty() ? "" : '?' + query.substr(1));
}

std::string resolved_database_url(std::string url, const Application& application) {
    const std::string folder = "%kernel.project_dir%";
    const std::string environment = "%kernel.environment%";
    // Symfony would take two of the others for a parameter that it does not know.
    const std::string others = replaced(replaced(replaced(url, folder, ""), environment, ""), "%%", "");
    const bool is_resolved = std::ranges::count(others, '%') < 2;
    url = replaced(url, folder, path_in_url(platform::to_text(application.folder)));
    url = replaced(url, environment, path_in_url(application.environment));
    return is_resolved ? replaced(url, "%%", "%") : url;
}

} // namespace consoomer::detail::messaging
