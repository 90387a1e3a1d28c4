#include "integration/amqp/fixture.hpp"
#include "support/environment.hpp"
#include "support/paths.hpp"

#include <cstdlib>
#include <optional>

namespace consoomer::testing {

namespace {

struct TlsFixture : Fixture {
    /// Straight to the broker's TLS port.
    [[nodiscard]] Options secure(const std::string& query, const std::string& host = "localhost",
                                 TlsOptions tls = {}) const {
        return parse_dsn("amqps-consoomer://" + host + ":" + std::to_string(shared_broker().tls_port()) + "/%2f/" +
                             name + "?confirm_timeout=30&queue=" + name + "&" + query,
                         {.tls = std::move(tls), .logger = log.logger()});
    }

    const std::string pinned = "ssl_cacert=" + certificate("ca.pem");
};

/// Makes OpenSSL take a file for the system's store.
class SystemStore {
public:
    explicit SystemStore(const std::string& file) {
        if (const char* value = std::getenv(variable)) {
            before_ = value;
        }
        set_variable(variable, file);
    }
    SystemStore(const SystemStore&) = delete;
    SystemStore& operator=(const SystemStore&) = delete;
    ~SystemStore() { set_variable(variable, before_); }

private:
    static constexpr const char* variable = "SSL_CERT_FILE";
    std::optional<std::string> before_;
};

void check_round_trip(const Options& options, const std::string& body = "secret") {
    Transport transport{options};
    transport.setup();
    transport.send(Envelope{body});
    CHECK((ack_bodies(transport, 1) == Strings{body}));
}

void check_untrusted(const Options& options) {
    const auto error = thrown<ConnectionError>([&] { Transport{options}.connect(); });
    CHECK(error.stage() == ConnectStage::tls);
    CHECK_FALSE(error.retryable());
}

std::string client_certificate(const std::string& owner) {
    return "&ssl_cert=" + certificate(owner + ".pem") + "&ssl_key=" + certificate(owner + ".key");
}

} // namespace

TEST_CASE_METHOD(TlsFixture, "TLS with a pinned CA carries a large message, with no warning") {
    check_round_trip(secure(pinned), std::string(1'000'000, 'x'));
    CHECK(log.count("warning") == 0);
}

TEST_CASE_METHOD(TlsFixture, "ssl=1 turns TLS on for the plain scheme") {
    check_round_trip(parse_dsn("amqp-consoomer://localhost:" + std::to_string(shared_broker().tls_port()) + "//" +
                               name + "?ssl=1&queue=" + name + "&" + pinned));
}

TEST_CASE_METHOD(TlsFixture, "without ssl_cacert the system's store decides, with one warning") {
    {
        const SystemStore store{certificate("ca.pem")};
        check_round_trip(secure(""));
        CHECK(log.count("not pinned") == 1);
    }
    const SystemStore store{certificate("stranger-ca.pem")};
    check_untrusted(secure(""));
}

TEST_CASE_METHOD(TlsFixture, "a pinned CA is trusted in place of the system's store") {
    const SystemStore store{certificate("ca.pem")};
    check_untrusted(secure("ssl_cacert=" + certificate("stranger-ca.pem")));
}

TEST_CASE_METHOD(TlsFixture, "the host's name is sent for SNI") {
    const TlsFront front{"server", shared_broker().port()};
    Transport{front.dsn("localhost", name)}.connect();
    CHECK(wait_until([&] { return front.saw_server_name("localhost"); }));
}

TEST_CASE_METHOD(TlsFixture, "ssl_verify=0 skips the checks, but only if the program allows it") {
    check_untrusted(secure(pinned, "127.0.0.1"));
    check_untrusted(secure(pinned, "127.0.0.1", {.allow_insecure_verify = true}));
    CHECK_THROWS_AS(secure("ssl_verify=0", "127.0.0.1"), InvalidArgument);
    Options in_code = secure("");
    in_code.tls.verify = false;
    CHECK_THROWS_AS(Transport{in_code}, InvalidArgument);

    check_round_trip(secure("ssl_verify=0", "127.0.0.1", {.allow_insecure_verify = true}));
    CHECK(log.contains("warning: ssl_verify"));
}

TEST_CASE_METHOD(TlsFixture, "sasl_method=external logs in with the client certificate, and not the password") {
    Options options = secure(pinned + client_certificate("client"));
    check_round_trip(options);
    options.connection.password = "wrong";
    CHECK(thrown<ConnectionError>([&] { Transport{options}.connect(); }).stage() == ConnectStage::login);

    options.tls.sasl_method = SaslMethod::external;
    check_round_trip(options);
}

TEST_CASE_METHOD(TlsFixture, "a client certificate that the broker does not trust fails for good") {
    Transport transport{secure(pinned + "&sasl_method=external" + client_certificate("stranger"))};
    CHECK_FALSE(thrown<ConnectionError>([&] { transport.connect(); }).retryable());
}

TEST_CASE_METHOD(TlsFixture, "an encrypted key opens with its passphrase, which is never shown") {
    const TempDir folder;
    const std::string key = folder.file("client.key");
    run_checked(
        {"openssl", "pkey", "-in", certificate("client.key"), "-aes128", "-passout", "pass:s3cret", "-out", key});
    const std::string query =
        pinned + "&sasl_method=external&ssl_cert=" + certificate("client.pem") + "&ssl_key=" + key;
    const Options options = secure(query + "&ssl_key_passphrase=s3cret");
    check_round_trip(options);
    CHECK_THAT(to_string(options), !ContainsSubstring("s3cret"));
    CHECK_FALSE(describe(options).contains("ssl_key_passphrase"));

    for (const std::string wrong : {"", "&ssl_key_passphrase=s3cret2"}) {
        const auto error = thrown<ConnectionError>([&] { Transport{secure(query + wrong)}.connect(); });
        CHECK_THAT(error.what(), ContainsSubstring("ssl_key_passphrase") && !ContainsSubstring("s3cret"));
        CHECK_FALSE(error.retryable());
    }
    CHECK_THAT(thrown<InvalidArgument>([&] { (void)secure(query + "&ssl_key_passphrase=x&s3cret=1"); }).what(),
               !ContainsSubstring("s3cret"));
}

TEST_CASE_METHOD(TlsFixture, "a CA file that is missing is named on first use") {
    Transport transport{secure("ssl_cacert=/no/such/ca.pem")};
    CHECK_THAT(thrown<Error>([&] { transport.connect(); }).what(), ContainsSubstring("/no/such/ca.pem"));
}

} // namespace consoomer::testing
