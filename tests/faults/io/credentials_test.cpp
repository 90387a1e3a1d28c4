#include "faults/traffic.hpp"
#include "support/paths.hpp"
#include "support/random.hpp"

#include <fmt/format.h>

#include <filesystem>

namespace consoomer::testing {

namespace {

using Reason = CredentialsRequest::Reason;

/// As Kubernetes and Vault's agent do it: the whole file at once.
std::string replace_file(const TempDir& folder, const std::string& name, const std::string& content) {
    std::filesystem::rename(folder.write("new", content), folder.file(name));
    return folder.file(name);
}

std::string name_of_this_thread() {
    const std::string line = read_file("/proc/thread-self/comm");
    return line.substr(0, line.find('\n'));
}

/// A transport that sends and consumes all the time.
struct SteadyTraffic {
    SteadyTraffic(Scene& its_scene, const Options& options) : scene{its_scene}, transport{options} {}

    [[nodiscard]] bool moves_on() const {
        const std::size_t sent = sending.confirmed.size() + 100;
        const std::size_t handled = consuming.bodies.size() + 100;
        const auto moved = [&] { return sending.confirmed.size() >= sent && consuming.bodies.size() >= handled; };
        return wait_until([&] { return moved() || sending.task.ended() || consuming.task.ended(); }) && moved();
    }

    void finish_with_nothing_lost() {
        INFO(scene.log.text());
        CHECK(moves_on());
        sending.task.finish();
        CHECK(wait_until([&] {
            return consuming.task.ended() || missing(sending.confirmed.all(), consuming.bodies.all()).empty();
        }));
        consuming.task.finish();
    }

    Scene& scene;
    Transport transport;
    Consuming consuming{transport};
    Sending sending{transport};
};

/// A broker with the OAuth 2 plugin, and the key that it trusts.
class TokenIssuer {
public:
    /// On RabbitMQ 3.10 an expiry shows only once a channel has forgotten the rights that it checked, at such a tick.
    TokenIssuer() { broker_.ctl({"eval", "application:set_env(rabbit, channel_tick_interval, 500)."}); }

    [[nodiscard]] std::string token(std::chrono::seconds lifetime) const {
        const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch());
        const std::string claims =
            fmt::format(R"({{"sub":"app","aud":["rabbitmq"],"exp":{},"jti":"{}","scope":)"
                        R"(["rabbitmq.read:*/*","rabbitmq.write:*/*","rabbitmq.configure:*/*"]}})",
                        (now + lifetime).count(), ++issued_);
        const std::string script = R"sh(encode() { basenc --base64url -w0 | tr -d =; }
            text=$(printf %s "$0" | encode).$(printf %s "$1" | encode)
            printf %s.%s "$text" "$(printf %s "$text" | openssl dgst -sha256 -sign "$2" | encode)")sh";
        return run_checked({"sh", "-c", script, R"({"alg":"RS256","kid":"ours"})", claims, folder_.file("key")});
    }

    [[nodiscard]] const Broker& broker() const { return broker_; }

private:
    static std::string configure(const TempDir& folder) {
        run_checked({"openssl", "genrsa", "-out", folder.file("key"), "2048"});
        run_checked({"openssl", "pkey", "-in", folder.file("key"), "-pubout", "-out", folder.file("public.pem")});
        return "auth_backends.1 = internal\n"
               "auth_backends.2 = rabbit_auth_backend_oauth2\n"
               "auth_oauth2.resource_server_id = rabbitmq\n"
               "auth_oauth2.signing_keys.ours = " +
               folder.file("public.pem");
    }

    TempDir folder_;
    PrivateBroker broker_{configure(folder_), "rabbitmq_auth_backend_oauth2"};
    mutable std::atomic<int> issued_{0};
};

} // namespace

TEST_CASE("a password that changes under load loses nothing, though its file changes late", "[credentials]") {
    Scene scene;
    scene.declare();
    const TempDir folder;
    const std::string user = unique_name();
    shared_broker().ctl({"add_user", user, "first-s3cret"});
    shared_broker().ctl({"set_permissions", user, ".*", ".*", ".*"});
    Options options = scene.options("password_file=" + replace_file(folder, "password", "first-s3cret\n"));
    options.connection.user = user;
    SteadyTraffic traffic{scene, options};
    REQUIRE(traffic.moves_on());

    shared_broker().ctl({"change_password", user, "second-s3cret"});
    scene.relay.cut();
    REQUIRE(wait_until([&] { return scene.log.contains("refused the login"); }));
    std::filesystem::remove(folder.file("password"));
    REQUIRE(wait_until([&] { return scene.log.contains("cannot be read"); }));
    replace_file(folder, "password", "second-s3cret\r\n");

    traffic.finish_with_nothing_lost();
    CHECK_FALSE(scene.log.contains("s3cret"));
    shared_broker().ctl({"delete_user", user});
}

TEST_CASE("a login that stays refused ends a consumer after login_retry_timeout", "[credentials]") {
    Scene scene;
    std::atomic<int> calls{0};
    Options options = scene.options("login_retry_timeout=1");
    options.connection.credentials = [&] {
        ++calls;
        return Credentials{.password = "wrong"};
    };
    Transport transport{options};
    const Clock::time_point start = Clock::now();
    Consuming consuming{transport};
    REQUIRE(wait_until([&] { return consuming.task.ended(); }));

    CHECK(Clock::now() - start >= 1s);
    const auto error = thrown_by<ConnectionError>([&] { consuming.task.finish(); });
    CHECK_FALSE(error.retryable());
    CHECK(error.stage() == ConnectStage::login);
    CHECK_THAT(error.what(), ContainsSubstring("login_retry_timeout=1"));
    CHECK(calls > 2);
}

TEST_CASE("a refusal asks the callback again within the same call, off the I/O thread", "[credentials]") {
    Scene scene;
    scene.declare();
    Journal<std::string> threads;
    Options options = scene.options("confirm_timeout=30");
    options.connection.user = "nobody";
    options.connection.credentials = [&](const CredentialsRequest& request) {
        threads.add(name_of_this_thread());
        return Credentials{"guest", request.reason == Reason::refused ? "guest" : "stale"};
    };
    Transport{options}.send(Envelope{"hello"});

    CHECK(scene.queue_reaches(1));
    CHECK(threads.all() == Bodies(threads.size(), "consoomer-login"));
    CHECK(threads.size() >= 2);
}

TEST_CASE("a callback that hangs or throws fails its attempt and holds up no other connection", "[credentials]") {
    enum class Mood { willing, hanging, throwing };
    Scene scene;
    scene.declare();
    const auto mood = std::make_shared<std::atomic<Mood>>(Mood::willing);
    Options options = scene.options("connect_timeout=3&confirm_timeout=30");
    options.connection.credentials = [mood] {
        static_cast<void>(wait_until([&] { return *mood != Mood::hanging; }));
        return *mood == Mood::throwing ? throw std::runtime_error{"vault is sealed"} : Credentials{"guest", "guest"};
    };
    Transport transport{options};
    Consuming consuming{transport};
    scene.put("before");
    REQUIRE(consuming.handles("before"));

    *mood = Mood::hanging;
    auto send = std::async(std::launch::async, [&] { transport.send(Envelope{"never"}); });
    scene.put("meanwhile");
    CHECK(consuming.handles("meanwhile"));
    CHECK_THROWS_WITH(send.get(), ContainsSubstring("did not return within connect_timeout=3"));
    *mood = Mood::throwing;
    CHECK_THROWS_WITH(transport.send(Envelope{"never"}), ContainsSubstring("vault is sealed"));
    *mood = Mood::willing;
    transport.send(Envelope{"after"});
    CHECK(consuming.handles("after"));
}

TEST_CASE("persistent transports share a connection only if they share their callback", "[credentials]") {
    Scene scene;
    Options options = scene.options("persistent=1");
    const auto guest = [] { return Credentials{"guest", "guest"}; };
    options.connection.credentials = guest;
    Transport first{options};
    first.connect();
    const std::size_t connections = scene.relay.connections();
    Transport second{options};
    second.connect();
    CHECK(scene.relay.connections() == connections);

    options.connection.credentials = guest;
    Transport{options}.connect();
    CHECK(scene.relay.connections() == 2 * connections);
}

TEST_CASE("a password file that is missing from the start fails for good", "[credentials]") {
    Scene scene;
    const auto error = thrown_by<ConnectionError>([&] { scene.transport("password_file=/no/such/file").connect(); });
    CHECK_FALSE(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring("/no/such/file"));
}

TEST_CASE("a consumer outlives a client certificate that is replaced before its key", "[credentials]") {
    Scene scene{shared_broker(), Link::tls};
    scene.declare();
    const TempDir folder;
    const auto install = [&](const std::string& name, const std::string& source) {
        return replace_file(folder, name, read_file(certificate(source)));
    };
    Transport transport =
        scene.transport("ssl_cert=" + install("cert", "client.pem") + "&ssl_key=" + install("key", "client.key"));
    Consuming consuming{transport};
    scene.put("before");
    REQUIRE(consuming.handles("before"));

    install("cert", "server.pem");
    scene.relay.cut();
    REQUIRE(wait_until([&] { return scene.log.contains("is not the readable PEM key"); }));
    install("cert", "client.pem");
    scene.put("after");
    CHECK(consuming.handles("after"));
}

TEST_CASE("OAuth 2 tokens are renewed on open connections, and a lapse or a bad one loses nothing", "[oauth]") {
    constexpr auto first_lifetime = 14s;
    const TokenIssuer issuer;
    const TempDir folder;
    Scene by_callback{issuer.broker()};
    Scene by_file{issuer.broker()};
    Scene lapsing{issuer.broker()};
    Scene spoiled{issuer.broker()};
    for (Scene* scene : {&by_callback, &by_file, &lapsing, &spoiled}) {
        scene->declare();
    }
    const auto with_callback = [](Scene& scene, const CredentialsCallback& callback) {
        Options options = scene.options();
        options.connection.credentials = callback;
        return options;
    };
    const auto ending_soon = [](const std::string& token) {
        return Credentials{.password = token, .expires_at = std::chrono::system_clock::now() + 4s};
    };
    const std::string first = issuer.token(first_lifetime);
    const Clock::time_point first_has_ended = Clock::now() + first_lifetime + 2s;

    SteadyTraffic renewing{by_callback, with_callback(by_callback, [&](const CredentialsRequest& request) {
                               return ending_soon(request.reason == Reason::renew ? issuer.token(1h) : first);
                           })};
    SteadyTraffic lapsed{lapsing, with_callback(lapsing, [&](const CredentialsRequest& request) {
                             return Credentials{.password =
                                                    request.reason == Reason::refused ? issuer.token(1h) : first};
                         })};
    Transport from_file = by_file.transport("confirm_timeout=30&password_file=" + replace_file(folder, "token", first));
    Consuming consuming{from_file};
    from_file.send(Envelope{"before"});
    REQUIRE(consuming.handles("before"));
    replace_file(folder, "token", issuer.token(1h) + '\n');

    std::atomic<bool> spoil{true};
    Transport refused{with_callback(spoiled, [&](const CredentialsRequest& request) {
        return ending_soon(issuer.token(1h) + (request.reason == Reason::renew && spoil.exchange(false) ? "AAAA" : ""));
    })};
    Consuming outliving{refused};
    REQUIRE(spoiled.lost.reaches(1));
    spoiled.put("after");
    CHECK(outliving.handles("after"));

    REQUIRE(wait_until([&] { return Clock::now() > first_has_ended; }));
    renewing.finish_with_nothing_lost();
    from_file.send(Envelope{"after"});
    CHECK(consuming.handles("after"));
    for (const Scene* scene : {&by_callback, &by_file}) {
        INFO(scene->log.text());
        CHECK(scene->relay.connections() == 2);
        CHECK(scene->log.count("renewed") >= 2);
    }
    CHECK(renewing.sending.unknown.size() + renewing.sending.refused.size() == 0);
    CHECK(lapsing.lost.reaches(1));
    lapsed.finish_with_nothing_lost();
    for (const Scene* scene : {&by_callback, &by_file, &lapsing, &spoiled}) {
        CHECK_FALSE(scene->log.contains("eyJ"));
    }
}

} // namespace consoomer::testing
