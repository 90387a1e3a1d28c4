#include "s3_http.hpp"

#include "amqp/config/dsn_text.hpp"
#include "amqp/protocol/error_value.hpp"
#include "blob_keys.hpp"
#include "common/scope_exit.hpp"
#include "common/waiting.hpp"
#include "platform/environment.hpp"

#include <consoomer/detail/text.hpp>

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>
#include <utility>

static_assert(LIBCURL_VERSION_NUM >= 0x075700, "the S3 store needs libcurl 7.87, which signs a given hash of the body");

namespace consoomer::detail {

namespace {

/// The first that is set.
std::string aws_variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const std::string value = platform::environment_variable(name).value_or("");
        if (const std::string_view text = dsn::trimmed(value); !text.empty()) {
            return std::string{text};
        }
    }
    return {};
}

std::string problem_with(const S3Settings& settings) {
    if (settings.access_key.empty() || settings.secret_key.empty()) {
        return "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    }
    for (const std::string* text : {&settings.access_key, &settings.secret_key, &settings.session_token}) {
        if (printable(*text) != *text || dsn::has_quote_at_an_end(*text)) {
            return "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY or AWS_SESSION_TOKEN holds a control character or "
                   "leftover quotes; remove them";
        }
    }
    if (!dsn::is_word(settings.region, "-_")) {
        return "AWS_REGION must be a region's name, such as eu-west-1";
    }
    const std::string endpoint = dsn::lower_case(settings.endpoint);
    if (!endpoint.empty() && ((!endpoint.starts_with("http://") && !endpoint.starts_with("https://")) ||
                              endpoint.find_first_of("@?# ") != std::string::npos)) {
        return "AWS_ENDPOINT_URL must be like https://host:port, with no user, query or quotes";
    }
    return {};
}

/// One request and its answer.
class S3Transfer {
public:
    S3Transfer(const S3Settings& settings, const S3Http::Request& request) : limit_{request.limit} {
        if (!handle_) {
            throw std::bad_alloc{};
        }
        set(CURLOPT_ERRORBUFFER, error_.data());
        set(CURLOPT_NOSIGNAL, 1L);
        set(CURLOPT_PROTOCOLS_STR, "http,https");
        set(CURLOPT_URL, request.url.c_str());
        set(CURLOPT_CUSTOMREQUEST, request.method);
        set(CURLOPT_AWS_SIGV4, ("aws:amz:" + settings.region + ":s3").c_str());
        set(CURLOPT_USERNAME, settings.access_key.c_str());
        set(CURLOPT_PASSWORD, settings.secret_key.c_str());
        set(CURLOPT_WRITEFUNCTION, &S3Transfer::on_data);
        set(CURLOPT_WRITEDATA, this);
        if (!settings.ca_bundle.empty()) {
            set(CURLOPT_CAINFO, settings.ca_bundle.c_str());
        } else {
            set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_NATIVE_CA}); // on Windows, OpenSSL has no CAs of its own
        }
        add_header("x-amz-content-sha256: " + sha256_of(request.body));
        if (!settings.session_token.empty()) {
            add_header("x-amz-security-token: " + settings.session_token);
        }
        if (std::string_view{request.method} == "PUT") {
            add_header("Content-Type: application/octet-stream");
            set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
            // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size is set above
            set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
        }
        set(CURLOPT_HTTPHEADER, headers_.get());
    }

    S3Http::Response run(CURLM* client, Duration timeout, const std::stop_token& stop) {
        check(curl_multi_add_handle(client, handle_.get()));
        const ScopeExit remove{[&] { curl_multi_remove_handle(client, handle_.get()); }};
        const std::stop_callback wake{stop, [client] { curl_multi_wakeup(client); }};
        curl_off_t moved = -1;
        Clock::time_point deadline = never;
        while (!stop.stop_requested()) {
            int running = 0;
            check(curl_multi_perform(client, &running));
            if (running == 0) {
                const CURLMsg* done = curl_multi_info_read(client, &running);
                return answer(done != nullptr ? done->data.result : CURLE_RECV_ERROR); // NOLINT(*-union-access)
            }
            const Clock::time_point now = Clock::now();
            if (const curl_off_t total = bytes(CURLINFO_SIZE_UPLOAD_T) + bytes(CURLINFO_SIZE_DOWNLOAD_T);
                std::exchange(moved, total) != total) {
                deadline = deadline_or_never(timeout, now);
            } else if (now >= deadline) {
                throw StoreError{"nothing moved for " + setting("claim_check_timeout", timeout) + " s"};
            }
            const auto pause = std::min<Clock::duration>(deadline - now, std::chrono::seconds{1});
            check(curl_multi_poll(client, nullptr, 0,
                                  static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(pause).count()),
                                  nullptr));
        }
        ErrorValue::cancelled().raise();
    }

private:
    /// Enough for the code and the message of a refusal.
    static constexpr std::size_t longest_refusal = 8192;

    static void check(CURLMcode code) {
        if (code != CURLM_OK) {
            throw StoreError{std::string{"libcurl failed: "} + curl_multi_strerror(code)};
        }
    }

    template <class Value>
    void set(CURLoption option, Value value) {
        if (const CURLcode code = curl_easy_setopt(handle_.get(), option, value); code != CURLE_OK) {
            throw StoreError{std::string{"libcurl refused an option: "} + curl_easy_strerror(code),
                             {.retryable = code == CURLE_OUT_OF_MEMORY}};
        }
    }

    void add_header(const std::string& line) {
        curl_slist* list = curl_slist_append(headers_.get(), line.c_str());
        if (list == nullptr) {
            throw std::bad_alloc{};
        }
        if (!headers_) {
            headers_.reset(list);
        }
    }

    [[nodiscard]] curl_off_t bytes(CURLINFO which) const {
        curl_off_t count = 0;
        curl_easy_getinfo(handle_.get(), which, &count);
        return std::max<curl_off_t>(count, 0);
    }

    [[nodiscard]] long status() const {
        long code = 0;
        curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
        return code;
    }

    /// Taking less than is given ends the transfer.
    static std::size_t on_data(const char* data, std::size_t /*one*/, std::size_t size, void* transfer) noexcept {
        S3Transfer& self = *static_cast<S3Transfer*>(transfer);
        const std::size_t limit = self.status() == 200 ? self.limit_ : longest_refusal;
        const std::size_t taken = std::min(size, limit - std::min(limit, self.body_.size()));
        try {
            if (self.body_.empty()) { // growing would take up to three times its size
                const auto announced = static_cast<std::size_t>(self.bytes(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T));
                self.body_.reserve(std::min(announced, limit));
            }
            self.body_.append(data, taken);
        } catch (const std::exception&) {
            return 0;
        }
        self.is_full_ = taken < size;
        return taken;
    }

    S3Http::Response answer(CURLcode result) {
        if (result == CURLE_OK || is_full_) {
            return {status(), std::move(body_)};
        }
        if (result == CURLE_WRITE_ERROR) {
            throw StoreError{"there is no memory for its answer"};
        }
        const std::string cause = printable(error_.front() != '\0' ? error_.data() : curl_easy_strerror(result));
        if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
            throw StoreError{cause + "; check the endpoint's name, and that AWS_CA_BUNDLE holds its CA", {}};
        }
        throw StoreError{cause, {.retryable = result != CURLE_URL_MALFORMAT}};
    }

    std::size_t limit_;
    std::string body_;
    bool is_full_ = false;
    std::array<char, CURL_ERROR_SIZE> error_{};
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

} // namespace

S3Settings S3Settings::from_environment() {
    S3Settings settings{.endpoint = aws_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}),
                        .region = aws_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}),
                        .access_key = aws_variable({"AWS_ACCESS_KEY_ID"}),
                        .secret_key = aws_variable({"AWS_SECRET_ACCESS_KEY"}),
                        .session_token = aws_variable({"AWS_SESSION_TOKEN"}),
                        .ca_bundle = aws_variable({"AWS_CA_BUNDLE"})};
    if (settings.region.empty()) {
        settings.region = "us-east-1";
    }
    while (settings.endpoint.size() > 1 && settings.endpoint.ends_with('/')) {
        settings.endpoint.pop_back();
    }
    settings.problem = problem_with(settings);
    return settings;
}

S3Http::S3Http(S3Settings settings, Duration timeout) : settings_{std::move(settings)}, timeout_{timeout} {}

void S3Http::CloseClient::operator()(void* client) const noexcept {
    curl_multi_cleanup(static_cast<CURLM*>(client));
}

S3Http::Client S3Http::take_client() {
    const std::lock_guard lock{mutex_};
    if (idle_.empty()) {
        Client client{curl_multi_init()};
        return client ? std::move(client) : throw std::bad_alloc{};
    }
    Client client = std::move(idle_.back());
    idle_.pop_back();
    return client;
}

S3Http::Response S3Http::perform(const Request& request, const std::stop_token& stop) {
    if (!settings_.problem.empty()) {
        throw StoreError{settings_.problem, {}};
    }
    S3Transfer transfer{settings_, request}; // first, since it starts libcurl if nobody has
    Client client = take_client();
    Response response = transfer.run(static_cast<CURLM*>(client.get()), timeout_, stop);
    const std::lock_guard lock{mutex_};
    idle_.push_back(std::move(client));
    return response;
}

} // namespace consoomer::detail
