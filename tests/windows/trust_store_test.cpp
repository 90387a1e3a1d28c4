#include "platform/path.hpp"
#include "platform/windows/win32.hpp"
#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/environment.hpp"

#include <consoomer/consoomer.hpp>

#include <wincrypt.h>

namespace consoomer::testing {
namespace {

/// Puts the tests' CA in one of the user's stores. `certificate()` needs Wine, so no real store is ever changed.
class StoredCa {
public:
    explicit StoredCa(const wchar_t* store_name) {
        const std::string pem = read_file(certificate("ca.pem"));
        std::vector<BYTE> der(pem.size());
        auto size = static_cast<DWORD>(der.size());
        REQUIRE(CryptStringToBinaryA(pem.c_str(), 0, CRYPT_STRING_BASE64HEADER, der.data(), &size, nullptr, nullptr));
        store_ = CertOpenSystemStoreW(0, store_name);
        REQUIRE(
            CertAddEncodedCertificateToStore(store_, X509_ASN_ENCODING, der.data(), size, CERT_STORE_ADD_NEW, &added_));
        CertControlStore(store_, 0, CERT_STORE_CTRL_COMMIT, nullptr);
    }
    StoredCa(const StoredCa&) = delete;
    StoredCa& operator=(const StoredCa&) = delete;
    ~StoredCa() {
        CertDeleteCertificateFromStore(added_);
        CertCloseStore(store_, 0);
    }

private:
    HCERTSTORE store_ = nullptr;
    const CERT_CONTEXT* added_ = nullptr;
};

void connect_with(const std::string& query) {
    Transport{"amqps-consoomer://localhost:" + std::to_string(shared_broker().tls_port()) + "/%2f/amq.direct?" + query}
        .connect();
}

TEST_CASE("without ssl_cacert, the CAs in the ROOT store are trusted, unless they are disallowed") {
    set_variable("SSL_CERT_FILE", std::nullopt);
    set_variable("SSL_CERT_DIR", std::nullopt);
    CHECK_THROWS_WITH(connect_with(""), ContainsSubstring("not trusted"));

    const StoredCa trusted{L"ROOT"};
    CHECK_NOTHROW(connect_with(""));
    CHECK_THROWS_WITH(connect_with("ssl_cacert=" + certificate("stranger-ca.pem")), ContainsSubstring("not trusted"));

    const StoredCa distrusted{L"Disallowed"};
    CHECK_THROWS_WITH(connect_with(""), ContainsSubstring("not trusted"));
}

TEST_CASE("a CA file and a password file may have a drive, backslashes and any name") {
    const TempDir folder;
    std::string ca = folder.write("Żółć 日本/ca.pem", read_file(certificate("ca.pem")));
    std::string password = folder.write("Żółć 日本/password", "guest\r\n");
    std::ranges::replace(ca, '/', '\\');
    std::ranges::replace(password, '/', '\\');
    CHECK_NOTHROW(connect_with("ssl_cacert=" + ca + "&password_file=" + password));
}

} // namespace
} // namespace consoomer::testing
