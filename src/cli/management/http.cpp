#include "http.hpp"

#include <consoomer/errors.hpp>

#ifdef CONSOOMER_WITH_MANAGEMENT

#include <curl/curl.h>

#include <array>
#include <memory>
#include <new>

namespace consoomer::cli {
namespace {

constexpr std::size_t largest_answer = std::size_t{64} << 20U;

std::size_t append_to_answer(char* bytes, std::size_t /*one*/, std::size_t count, void* answer) noexcept {
    auto& body = *static_cast<std::string*>(answer);
    if (body.size() + count > largest_answer) {
        return 0;
    }
    try {
        body.append(bytes, count);
    } catch (const std::bad_alloc&) {
        return 0;
    }
    return count;
}

/// libcurl calls it at least once a second.
int abort_if_stopped(void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) noexcept {
    return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

long in_milliseconds(Duration time) {
    return static_cast<long>(std::chrono::ceil<std::chrono::milliseconds>(time).count());
}

void set_tls(CURL* curl, const TlsOptions& tls) {
    for (const auto& [option, value] : {std::pair{CURLOPT_CAINFO, &tls.cacert},
                                        {CURLOPT_SSLCERT, &tls.cert},
                                        {CURLOPT_SSLKEY, &tls.key},
                                        {CURLOPT_KEYPASSWD, &tls.key_passphrase}}) {
        if (!value->empty()) {
            curl_easy_setopt(curl, option, value->c_str());
        }
    }
#ifdef CURLSSLOPT_NATIVE_CA
    if (tls.cacert.empty()) { // on Windows, OpenSSL has no CAs of its own
        curl_easy_setopt(curl, CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_NATIVE_CA});
    }
#endif
}

} // namespace

HttpResponse http_get(const HttpRequest& request, const std::stop_token& stop) {
    static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
    const std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
    CURL* curl = handle.get();
    if (initialised != CURLE_OK || curl == nullptr) {
        throw ManagementError{"libcurl could not be started"};
    }
    HttpResponse response;
    std::array<char, CURL_ERROR_SIZE> reason{};
    curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); // a queue may be named ".."
    curl_easy_setopt(curl, CURLOPT_PROXY, "");      // the login is for the broker alone
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.password.c_str());
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, in_milliseconds(request.connect_timeout));
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, in_milliseconds(request.timeout));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, abort_if_stopped);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
    set_tls(curl, request.tls);

    const CURLcode result = curl_easy_perform(curl);
    if (result == CURLE_ABORTED_BY_CALLBACK) {
        throw Cancelled{"interrupted"};
    }
    if (result == CURLE_WRITE_ERROR) {
        throw ManagementError{"its answer is larger than 64 MiB"};
    }
    if (result != CURLE_OK) {
        throw ManagementError{reason.front() != '\0' ? reason.data() : curl_easy_strerror(result)};
    }
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    return response;
}

} // namespace consoomer::cli

#else

consoomer::cli::HttpResponse consoomer::cli::http_get(const HttpRequest& /*request*/, const std::stop_token& /*stop*/) {
    throw ManagementError{"this program was built without libcurl (CONSOOMER_WITH_MANAGEMENT)"};
}

#endif
