#pragma once

#include <consoomer/duration.hpp>

#include <cstddef>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail {

/// What the AWS variables say.
struct S3Settings {
    /// Without a slash at its end. Empty for AWS itself.
    std::string endpoint{};
    std::string region{};
    std::string access_key{};
    std::string secret_key{};
    std::string session_token{};
    std::string ca_bundle{};
    /// Why no request can be made with them; empty if one can.
    std::string problem{};

    static S3Settings from_environment();
};

/// Signed HTTP requests, on connections that are kept for the next. Thread-safe.
class S3Http {
public:
    struct Request {
        const char* method = "GET";
        /// Percent-encoded, with its query in order: older releases of libcurl sign it as it is.
        std::string url{};
        std::string_view body{};
        /// What a successful answer has beyond this many bytes is not read.
        std::size_t limit = 0;
    };

    struct Response {
        long status = 0;
        std::string body{};
    };

    /// `timeout` is the longest that a request may go without progress.
    S3Http(S3Settings settings, Duration timeout);

    [[nodiscard]] const S3Settings& settings() const noexcept { return settings_; }

    /// Throws `StoreError` if no whole answer comes, and `Cancelled` on `stop`.
    Response perform(const Request& request, const std::stop_token& stop);

private:
    struct CloseClient {
        void operator()(void* client) const noexcept;
    };
    /// libcurl's multi handle, which owns the connections.
    using Client = std::unique_ptr<void, CloseClient>;

    Client take_client();

    S3Settings settings_;
    Duration timeout_;
    std::mutex mutex_;
    /// As many as there have been requests at once.
    std::vector<Client> idle_;
};

} // namespace consoomer::detail
