#include "blob_keys.hpp"
#include "s3_http.hpp"
#include "stores.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/utc_time.hpp"

#include <consoomer/detail/text.hpp>

#include <utility>

namespace consoomer::detail {

namespace {

/// The text of the next element of that name, after which `xml` then starts. S3 puts no attributes on those that we
/// read, and they hold nothing that XML would escape.
std::optional<std::string_view> take_element(std::string_view& xml, const std::string& name) {
    const std::size_t start = xml.find('<' + name + '>');
    const std::size_t end = xml.find("</" + name + '>', start);
    if (end == std::string_view::npos) {
        return std::nullopt;
    }
    const std::string_view text = xml.substr(0, end).substr(start + name.size() + 2);
    xml.remove_prefix(end);
    return text;
}

std::string_view element_of(std::string_view xml, const std::string& name) {
    return take_element(xml, name).value_or("");
}

std::string advice_for_s3(long status, std::string_view code) {
    if (code == "NoSuchBucket") {
        return "; create the bucket";
    }
    if (code == "AccessDenied") {
        return "; the user needs s3:PutObject to send, s3:GetObject and s3:ListBucket to receive, and s3:DeleteObject "
               "to prune";
    }
    if (code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch" || dsn::has(code, "Token")) {
        return "; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN";
    }
    const bool misdirected = status / 100 == 3 || code == "AuthorizationHeaderMalformed" || code.empty();
    return misdirected && status < 500 ? "; check AWS_ENDPOINT_URL and AWS_REGION" : "";
}

/// The rest of a refusal can repeat the request, and with it the session token.
StoreError s3_refusal(const S3Http::Response& response) {
    const long status = response.status;
    const std::string_view code = element_of(response.body, "Code");
    std::string message = "it answered " + std::to_string(status);
    if (!code.empty()) {
        message += ' ' + printable(code.substr(0, 100)) + " (" +
                   printable(element_of(response.body, "Message").substr(0, 300)) + ')';
    }
    const bool passes = status >= 500 || status == 408 || status == 409 || status == 429 || code == "RequestTimeout" ||
                        code == "IncompleteBody";
    return StoreError{message + advice_for_s3(status, code), {.retryable = passes}};
}

class S3Store final : public BlobStore {
public:
    S3Store(std::string bucket, std::string prefix, Duration timeout)
        : http_{S3Settings::from_environment(), timeout}, bucket_{std::move(bucket)}, prefix_{std::move(prefix)} {}

    void put(const std::string& key, std::string_view bytes, const std::stop_token& stop) override {
        call("writing to", {.method = "PUT", .url = url_of(key), .body = bytes}, stop);
    }

    std::optional<std::string> get(const std::string& key, std::size_t limit, const std::stop_token& stop) override {
        return call("reading from", {.url = url_of(key), .limit = limit}, stop, Missing::allowed);
    }

    void list(const std::function<void(const BlobInfo&)>& visit, const std::stop_token& stop) override {
        constexpr std::size_t longest_page = std::size_t{8} << 20U;
        const std::string query = "delimiter=%2F&list-type=2&prefix=" + dsn::percent_encoded(prefix_);
        for (std::string from;;) {
            const std::string url = bucket_url().append("/?").append(from).append(query);
            const std::string page = call("listing", {.url = url, .limit = longest_page}, stop).value_or("");
            if (!dsn::has(page, "</ListBucketResult>")) {
                throw StoreError{"listing " + name() + " failed: the answer is not S3's; check AWS_ENDPOINT_URL", {}};
            }
            visit_page(page, visit);
            const std::string_view token = element_of(page, "NextContinuationToken");
            std::string next = "continuation-token=" + dsn::percent_encoded(token) + '&';
            if (token.empty() || next == from) {
                return;
            }
            from = std::move(next);
        }
    }

    void remove(const std::string& key, const std::stop_token& stop) override {
        call("deleting from", {.method = "DELETE", .url = url_of(key)}, stop, Missing::allowed);
    }

private:
    enum class Missing { allowed, refused };

    static void visit_page(std::string_view page, const std::function<void(const BlobInfo&)>& visit) {
        while (const auto object = take_element(page, "Contents")) {
            std::string_view key = element_of(*object, "Key");
            key.remove_prefix(key.rfind('/') + 1);
            const auto size = dsn::to_number<std::uint64_t>(element_of(*object, "Size"));
            const auto written = parse_utc(element_of(*object, "LastModified"));
            if (is_blob_key(key) && size && written) {
                // Its fraction was cut off, and it must not look older than it is.
                visit({std::string{key}, *size, *written + std::chrono::seconds{1}});
            }
        }
    }

    /// Other servers seldom have a host name for each bucket, and AWS's certificate covers no name with a dot.
    [[nodiscard]] std::string bucket_url() const {
        const S3Settings& settings = http_.settings();
        if (!settings.endpoint.empty()) {
            return settings.endpoint + '/' + bucket_;
        }
        const std::string host = "s3." + settings.region + ".amazonaws.com";
        return dsn::has(bucket_, ".") ? "https://" + host + '/' + bucket_ : "https://" + bucket_ + '.' + host;
    }

    [[nodiscard]] std::string url_of(const std::string& key) const {
        require_blob_key(key);
        return bucket_url() + '/' + dsn::percent_encoded(prefix_, "-._~/") + key;
    }

    [[nodiscard]] std::string name() const {
        const S3Settings& settings = http_.settings();
        const bool shown = settings.problem.empty() && !settings.endpoint.empty();
        return "the claim_check bucket " + in_quotes(bucket_) + (shown ? " at " + printable(settings.endpoint) : "");
    }

    /// The answer's body; nothing for a missing object. Any other 404 says nothing about the object.
    std::optional<std::string> call(const std::string& activity, const S3Http::Request& request,
                                    const std::stop_token& stop, Missing missing = Missing::refused) {
        try {
            S3Http::Response response = http_.perform(request, stop);
            if (response.status == 200 || response.status == 204) {
                return std::move(response.body);
            }
            if (missing == Missing::allowed && element_of(response.body, "Code") == "NoSuchKey") {
                return std::nullopt;
            }
            throw s3_refusal(response);
        } catch (const StoreError& error) {
            throw StoreError{activity + ' ' + name() + " failed: " + error.what(), {.retryable = error.retryable()}};
        }
    }

    S3Http http_;
    std::string bucket_;
    std::string prefix_;
};

} // namespace

std::shared_ptr<BlobStore> open_s3_store(std::string bucket, std::string prefix, Duration timeout) {
    return std::make_shared<S3Store>(std::move(bucket), std::move(prefix), timeout);
}

} // namespace consoomer::detail
