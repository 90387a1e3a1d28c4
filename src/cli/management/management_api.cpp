#include "management_api.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace consoomer::cli {
namespace {

constexpr long http_ok = 200;
constexpr long http_bad_request = 400;
constexpr long http_unauthorized = 401;
constexpr long http_forbidden = 403;
constexpr long http_not_found = 404;

/// A `%` that starts no escape stands for itself, as in a password that was pasted.
std::string url_decoded(std::string_view text) {
    return detail::dsn::percent_decoded(text, detail::dsn::Dialect::symfony, {});
}

/// Puts the URL and its login into `request`. It also takes what a browser's address bar shows.
void read_management_url(std::string_view url, std::string_view source, HttpRequest& request) {
    const auto refuse = [source] {
        throw UsageError{
            fmt::format("{} takes a URL such as http://rabbit:15672 or https://USER:PASSWORD@rabbit:15671", source)};
    };
    const std::size_t mark = url.find("://");
    const std::string scheme = detail::dsn::lower_case(url.substr(0, mark));
    if (mark == std::string_view::npos || (scheme != "http" && scheme != "https")) {
        refuse();
    }
    url.remove_prefix(mark + 3);
    // The last one, so that no piece of a password with `@`, `/` or `#` in it is taken for the host and shown.
    if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
        const std::string_view login = url.substr(0, at);
        const std::size_t colon = login.find(':');
        request.user = url_decoded(login.substr(0, colon));
        if (colon != std::string_view::npos) {
            request.password = url_decoded(login.substr(colon + 1));
        }
        url.remove_prefix(at + 1);
    }
    url = url.substr(0, url.find_first_of("?#"));
    url = url.substr(0, url.find_last_not_of('/') + 1);
    if (url.ends_with("/api")) {
        url.remove_suffix(4);
    }
    const std::string_view host = url.substr(0, url.find('/'));
    const std::size_t colon = host.rfind(':');
    const bool has_port = colon != std::string_view::npos && !host.ends_with(']');
    if (host.empty() || (has_port && !detail::dsn::to_number<std::uint16_t>(host.substr(colon + 1))) ||
        std::ranges::any_of(url, [](char c) { return static_cast<unsigned char>(c) <= ' '; })) {
        refuse();
    }
    request.url = fmt::format("{}://{}", scheme, url);
}

/// Copying and printing JSON recurse, and a client chooses how deep a queue's arguments nest.
bool nests_too_deep(const nlohmann::json& value, std::size_t levels_left = 200) {
    return value.is_structured() && (levels_left == 0 || std::any_of(value.begin(), value.end(), [=](const auto& each) {
                                         return nests_too_deep(each, levels_left - 1);
                                     }));
}

std::string refusal_in(const HttpResponse& response, const nlohmann::json& answer, const std::string& user) {
    constexpr std::size_t longest = 200;
    std::string text = fmt::format("it answered {}", response.status);
    if (const auto reason = answer.find("reason"); reason != answer.end() && reason->is_string()) {
        text += fmt::format(" ({})", reason->get<std::string>().substr(0, longest));
    }
    if (response.status == http_unauthorized || response.status == http_forbidden) {
        return text + fmt::format("; check the password of user '{}', and that it has the tag monitoring and a "
                                  "permission in the vhost, or put another login into the URL",
                                  user);
    }
    return text + "; check the URL and the vhost";
}

} // namespace

std::string api_resource(ManagementApi::Path path) {
    std::string resource = "/api";
    for (const std::string_view part : path) {
        resource.append("/").append(detail::dsn::percent_encoded(part));
    }
    return resource;
}

std::optional<ManagementApi> ManagementApi::configured(const std::optional<std::string>& flag, const Options& broker) {
    constexpr const char* variable = "CONSOOMER_MANAGEMENT_URL";
    const std::string given = flag.value_or(detail::platform::environment_variable(variable).value_or(""));
    const std::string_view url = detail::dsn::trimmed(given);
    if (url.empty()) {
        return std::nullopt;
    }
    HttpRequest base{.user = broker.connection.user,
                     .password = broker.connection.password,
                     .tls = broker.tls,
                     .connect_timeout = broker.connection.connect_timeout,
                     .timeout = broker.connection.rpc_timeout};
    read_management_url(url, flag ? "--management" : variable, base);
    const bool takes_file = !broker.connection.password_file.empty() && base.user == broker.connection.user &&
                            base.password == broker.connection.password;
    ManagementApi api{std::move(base)};
    if (takes_file) {
        api.login_ = broker.connection;
    }
    return api;
}

bool ManagementApi::is_on(std::string_view host) const {
    std::string_view own = std::string_view{place()}.substr(place().find("://") + 3);
    own = own.starts_with('[') ? own.substr(1, own.find(']') - 1) : own.substr(0, own.find_first_of(":/"));
    return detail::dsn::lower_case(own) == detail::dsn::lower_case(host);
}

nlohmann::json ManagementApi::get(Path path, const std::stop_token& stop, std::string_view query) const {
    const std::string resource = api_resource(path);
    const auto failure = [&](std::string_view reason, long status) {
        return ManagementError{
            fmt::format("cannot read {} from the management API at {}: {}", resource, place(), reason), status};
    };
    HttpRequest request = base_;
    request.url.append(resource).append(query.empty() ? "" : "?").append(query);
    try {
        request.password = login_ ? credentials_of(*login_).password : request.password;
    } catch (const Error& error) {
        throw failure(error.what(), 0);
    }
    HttpResponse response;
    try {
        response = http_get(request, stop);
    } catch (const ManagementError& error) {
        throw failure(fmt::format("{}; check the URL, and that the plugin rabbitmq_management is on", error.what()), 0);
    }
    nlohmann::json answer = nlohmann::json::parse(response.body, nullptr, false);
    if (response.status != http_ok) {
        // Another server's 404, or one for a wrong path prefix, says nothing about the queue that was asked for.
        const bool foreign = response.status == http_not_found && !answer.contains("error");
        throw failure(refusal_in(response, answer, user()), foreign ? 0 : response.status);
    }
    if (!answer.is_structured() || nests_too_deep(answer)) {
        throw failure("its answer is not the JSON that RabbitMQ sends; check the URL", response.status);
    }
    return answer;
}

std::optional<nlohmann::json> ManagementApi::find(Path path, const std::stop_token& stop,
                                                  std::string_view query) const {
    try {
        return std::optional<nlohmann::json>{std::in_place, get(path, stop, query)};
    } catch (const ManagementError& error) {
        if (error.status != http_not_found) {
            throw;
        }
        return std::nullopt;
    }
}

void ManagementApi::for_each(Path path, const std::function<void(const nlohmann::json&)>& visit,
                             const std::stop_token& stop, std::string_view query) const {
    constexpr int page_size = 500; // the most that the API allows
    constexpr int most_pages = 2000;
    for (int page = 1; page <= most_pages; ++page) {
        nlohmann::json answer;
        try {
            answer = get(path, stop,
                         fmt::format("page={}&page_size={}{}{}", page, page_size, query.empty() ? "" : "&", query));
        } catch (const ManagementError& error) {
            if (page > 1 && error.status == http_bad_request) {
                return; // the list has shrunk, and has no such page any more
            }
            throw;
        }
        // Bindings, policies and nodes come whole.
        const bool paged = answer.contains("items");
        for (const nlohmann::json& item : paged ? answer["items"] : answer) {
            if (item.is_object()) {
                visit(item);
            }
        }
        if (!paged || !answer["page_count"].is_number() || answer["page_count"] <= page) {
            return;
        }
    }
    throw ManagementError{fmt::format("the management API at {} lists more than a million objects", place())};
}

} // namespace consoomer::cli
