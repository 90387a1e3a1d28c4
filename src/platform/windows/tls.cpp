#include "platform/tls.hpp"

#include "platform/environment.hpp"
#include "win32.hpp"

#include <wincrypt.h>

#include <algorithm>
#include <span>

namespace consoomer::detail::platform {

namespace {

/// An administrator, or Microsoft, may have limited a CA to other purposes.
bool may_vouch_for_servers(const CERT_CONTEXT* certificate) {
    DWORD size = 0;
    if (!CertGetEnhancedKeyUsage(certificate, 0, nullptr, &size)) {
        return false;
    }
    std::vector<CERT_ENHKEY_USAGE> space((size / sizeof(CERT_ENHKEY_USAGE)) + 1);
    CERT_ENHKEY_USAGE& usage = space.front();
    if (!CertGetEnhancedKeyUsage(certificate, 0, &usage, &size)) {
        return false;
    }
    if (usage.cUsageIdentifier == 0) { // every purpose, or none
        return GetLastError() == static_cast<DWORD>(CRYPT_E_NOT_FOUND);
    }
    return std::ranges::any_of(std::span{usage.rgpszUsageIdentifier, usage.cUsageIdentifier},
                               [](std::string_view purpose) { return purpose == szOID_PKIX_KP_SERVER_AUTH; });
}

/// The user's view of a store, which takes in the machine's.
template <class Wanted>
std::vector<std::string> certificates_in(const wchar_t* name, Wanted wanted) {
    const std::unique_ptr<void, void (*)(HCERTSTORE)> store{
        CertOpenStore(CERT_STORE_PROV_SYSTEM_W, 0, 0, CERT_SYSTEM_STORE_CURRENT_USER | CERT_STORE_READONLY_FLAG, name),
        [](HCERTSTORE opened) { CertCloseStore(opened, 0); }};
    std::vector<std::string> all;
    for (const CERT_CONTEXT* one = nullptr;
         store && (one = CertEnumCertificatesInStore(store.get(), one)) != nullptr;) {
        if (wanted(one)) {
            all.emplace_back(reinterpret_cast<const char*>(one->pbCertEncoded), one->cbCertEncoded);
        }
    }
    return all;
}

} // namespace

std::optional<std::vector<std::string>> system_certificates() {
    // Unless the user names them, OpenSSL's paths are those of the machine that built it, which anybody may create
    // here.
    if (!environment_variable("SSL_CERT_FILE").value_or("").empty() ||
        !environment_variable("SSL_CERT_DIR").value_or("").empty()) {
        return std::nullopt;
    }
    std::vector<std::string> trusted = certificates_in(L"ROOT", may_vouch_for_servers);
    for (const std::string& distrusted : certificates_in(L"Disallowed", [](const CERT_CONTEXT*) { return true; })) {
        std::erase(trusted, distrusted);
    }
    return trusted;
}

std::error_code last_socket_error() noexcept {
    const int code = WSAGetLastError();
    return {code == WSAEWOULDBLOCK ? 0 : code, std::system_category()};
}

} // namespace consoomer::detail::platform
