#include "faults/traffic.hpp"

#include "support/paths.hpp"
#include "support/socket.hpp"

#include <array>
#include <list>

namespace consoomer::testing {

namespace {

Host loopback(std::uint16_t port) {
    return {.name = "127.0.0.1", .port = port};
}

ConnectionError refusal_of(const Options& options) {
    return thrown_by<ConnectionError>([&] { Transport{options}.connect(); });
}

} // namespace

TEST_CASE("a port that accepts and says nothing fails at connect_timeout", "[connecting]") {
    const Link link = GENERATE(Link::plain, Link::tls);
    Scene scene{shared_broker(), link};
    scene.relay.go_silent();
    Transport transport = scene.transport("connect_timeout=0.5");
    const Stopwatch watch;

    const auto error = thrown_by<ConnectionError>([&] { (void)transport.get(10ms); });

    CHECK(watch.elapsed() >= 500ms);
    CHECK(watch.elapsed() < 500ms + watch.slack());
    CHECK(error.stage() == (link == Link::tls ? ConnectStage::tls : ConnectStage::login));
    CHECK(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring("connect_timeout"));
    CHECK_THAT(error.what(), ContainsSubstring(std::to_string(scene.relay.port())));
}

TEST_CASE("a wrong password or vhost is named, is not retried, and ends consume()", "[connecting]") {
    const ConnectStage stage = GENERATE(ConnectStage::login, ConnectStage::vhost);
    Scene scene;
    Options options = scene.options("retry=1&retry_count=5");
    if (stage == ConnectStage::login) {
        options.connection.password = "not-the-secret";
    } else {
        options.connection.vhost = "no-such-vhost";
    }
    Transport transport{options};

    const auto error = thrown_by<ConnectionError>([&] { transport.send(Envelope{"order"}); });

    CHECK(error.stage() == stage);
    CHECK_FALSE(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring(stage == ConnectStage::login ? "password" : "no-such-vhost"));
    CHECK_THAT(error.what() + scene.log.text(), !ContainsSubstring("not-the-secret"));
    CHECK(scene.relay.connections() == 1);

    Consuming consuming{transport};
    REQUIRE(wait_until([&] { return consuming.task.ended(); }));
    CHECK_THROWS_AS(consuming.task.finish(), ConnectionError);
    CHECK(scene.relay.connections() == 2);
}

TEST_CASE("a bad certificate fails for good, saying which check it failed", "[connecting]") {
    const auto [name, host, cause] = GENERATE(table<std::string, std::string, std::string>({
        {"wrong-name", "localhost", "mismatch"},
        {"ip-only", "localhost", "mismatch"},
        {"server", "127.0.0.1", "mismatch"},
        {"stranger", "localhost", "issuer"},
        {"expired", "localhost", "expired"},
    }));
    const TlsFront front{name, shared_broker().port()};

    const ConnectionError error = refusal_of(parse_dsn(front.dsn(host, "orders", "retry=1")));

    CHECK(error.stage() == ConnectStage::tls);
    CHECK_FALSE(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring(cause));
}

TEST_CASE("a certificate for an IP address alone works for that address", "[connecting]") {
    Scene scene;
    scene.declare();
    const TlsFront front{"ip-only", shared_broker().port()};

    Transport{front.dsn("127.0.0.1", scene.name, "confirm_timeout=20")}.send(Envelope{"secret"});

    CHECK(scene.peer.drain_bodies(scene.name) == Bodies{"secret"});
}

TEST_CASE("a key file that cannot be used is named", "[connecting]") {
    const TempDir folder;
    const std::array keys{folder.file("absent.key"), folder.write("garbage.key", "not a key"), folder.path().string(),
                          certificate("stranger.key")};
    Scene scene{shared_broker(), Link::tls};
    for (const std::string& key : keys) {
        const std::string query = "retry=1&ssl_cert=" + certificate("client.pem") + "&ssl_key=" + key;

        const auto error = thrown_by<Error>([&] { scene.transport(query).connect(); });

        CHECK_FALSE(error.retryable());
        CHECK_THAT(error.what(), ContainsSubstring("ssl_key") && ContainsSubstring(key));
    }
}

TEST_CASE("TLS to a plain port, and plain AMQP to a TLS port, get errors that speak of TLS", "[connecting]") {
    const Broker broker = shared_broker();
    const bool tls = GENERATE(true, false);
    Options options = parse_dsn(tls ? broker.tls_dsn("orders") : broker.dsn("orders"));
    options.connection.hosts.front().port = tls ? broker.port() : broker.tls_port();

    const ConnectionError error = refusal_of(options);

    CHECK(error.stage() == (tls ? ConnectStage::tls : ConnectStage::login));
    CHECK_THAT(error.what(), ContainsSubstring("TLS"));
}

TEST_CASE("connections spread over a list of hosts", "[connecting]") {
    const std::uint16_t port = shared_broker().port();
    const std::array relays{Relay{port}, Relay{port}, Relay{port}};
    Options options = parse_dsn(relays[0].dsn("orders"));
    options.connection.hosts = {loopback(relays[0].port()), loopback(relays[1].port()), loopback(relays[2].port())};

    // Chance alone leaves a host out in one run of 200 million.
    for (int round = 0; round < 50; ++round) {
        Transport{options}.connect();
    }

    for (const Relay& relay : relays) {
        CHECK(relay.connections() > 0);
    }
}

TEST_CASE("hosts that refuse or say nothing are passed over, even without retry", "[connecting]") {
    Scene scene;
    scene.declare();
    const Socket refusing = Socket::reserve_port();
    const Socket silent = Socket::listen();
    Options options = scene.options("connect_timeout=3&confirm_timeout=20");
    options.connection.hosts = {loopback(refusing.port()), loopback(silent.port()), loopback(scene.relay.port())};

    std::list<Background> senders;
    for (const std::string& body : numbered(12)) {
        senders.emplace_back([&options, body](const std::stop_token&) { Transport{options}.send(Envelope{body}); });
    }
    for (Background& sender : senders) {
        CHECK_NOTHROW(sender.finish());
    }

    CHECK(scene.peer.message_count(scene.name) == 12);
}

TEST_CASE("when every host is down the error names each", "[connecting]") {
    const Socket first = Socket::reserve_port();
    const Socket second = Socket::reserve_port();
    Options options = parse_dsn(dsn_for(first.port(), "orders"));
    options.connection.hosts.push_back(loopback(second.port()));

    const ConnectionError error = refusal_of(options);

    CHECK(error.stage() == ConnectStage::tcp);
    CHECK(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring(std::to_string(first.port())));
    CHECK_THAT(error.what(), ContainsSubstring(std::to_string(second.port())));
}

TEST_CASE("sending and consuming move to another host when theirs goes, and back", "[connecting]") {
    Scene scene;
    scene.declare();
    Relay other{shared_broker().port()};
    Options options = scene.options("retry=1&confirm_timeout=20");
    options.connection.hosts.push_back(loopback(other.port()));
    Transport transport{options};
    const Consuming consuming{transport};

    Relay* alive = &scene.relay;
    Relay* dead = &other;
    for (const std::string& body : numbered(4)) {
        alive->resume();
        dead->refuse();
        dead->reset();
        transport.send(Envelope{body});
        REQUIRE(consuming.handles(body));
        CHECK(alive->open_connections() == 2);
        std::swap(alive, dead);
    }
}

} // namespace consoomer::testing
