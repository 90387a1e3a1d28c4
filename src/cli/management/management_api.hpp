#pragma once

#include "http.hpp"

#include <nlohmann/json.hpp>

#include <functional>
#include <initializer_list>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace consoomer::cli {

/// Reads from RabbitMQ's management plugin. Its counts lag by some seconds, and are absent for a new queue. Its text is
/// other people's, so escape it for a terminal.
///
/// Each request blocks for at most the broker options' `rpc_timeout`. It throws `ManagementError`, or `Cancelled`
/// within a second of `stop`. Thread-safe.
class ManagementApi {
public:
    /// What follows /api/, as in `{"queues", vhost, name}`. Each part is encoded here.
    using Path = std::initializer_list<std::string_view>;

    /// At the URL of `--management`, or else of CONSOOMER_MANAGEMENT_URL; nothing if that is absent or empty. `broker`
    /// gives the deadlines, the TLS files, and the login unless the URL has one. No I/O. Throws `UsageError`.
    [[nodiscard]] static std::optional<ManagementApi> configured(const std::optional<std::string>& flag,
                                                                 const Options& broker);

    /// One document, or nothing if there is no such thing (404). `query` is already encoded, as in "columns=name".
    [[nodiscard]] std::optional<nlohmann::json> find(Path path, const std::stop_token& stop,
                                                     std::string_view query = {}) const;
    /// The same, but a 404 is an error.
    [[nodiscard]] nlohmann::json get(Path path, const std::stop_token& stop, std::string_view query = {}) const;

    /// Visits each object of a list, a page at a time where the API has pages. If the list changes meanwhile, an object
    /// can be missed or come twice.
    void for_each(Path path, const std::function<void(const nlohmann::json&)>& visit, const std::stop_token& stop,
                  std::string_view query = {}) const;

    /// For people: the URL without its login.
    [[nodiscard]] const std::string& place() const { return base_.url; }
    [[nodiscard]] const std::string& user() const { return base_.user; }
    [[nodiscard]] bool is_on(std::string_view host) const;

private:
    explicit ManagementApi(HttpRequest base) : base_{std::move(base)} {}

    HttpRequest base_;
    /// Set if the password is in a file, which is read for each request.
    std::optional<ConnectionOptions> login_;
};

/// `/api`, and then each part, percent-encoded.
std::string api_resource(ManagementApi::Path path);

} // namespace consoomer::cli
