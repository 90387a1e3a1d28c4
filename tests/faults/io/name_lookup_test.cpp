#include "fake_resolver.hpp"
#include "faults/traffic.hpp"

namespace consoomer::testing {

TEST_CASE("a name that does not resolve is named in the error", "[connecting]") {
    Transport transport{"amqp-consoomer://missing.invalid/%2f/orders"};

    const auto error = thrown_by<ConnectionError>([&] { transport.connect(); });

    CHECK(error.stage() == ConnectStage::lookup);
    CHECK_THAT(error.what(), ContainsSubstring("missing.invalid"));
}

TEST_CASE("a stuck name lookup ends at connect_timeout and does not hold up the destructor", "[connecting]") {
    const Stopwatch watch;
    {
        Transport transport{"amqp-consoomer://stuck.invalid/%2f/orders?connect_timeout=0.5"};
        const auto error = thrown_by<ConnectionError>([&] { transport.send(Envelope{"order"}); });
        CHECK(error.stage() == ConnectStage::lookup);
        CHECK(error.retryable());
        CHECK_FALSE(error.may_have_arrived());
        CHECK_THAT(error.what(), ContainsSubstring("stuck.invalid"));
    }
    CHECK(watch.elapsed() >= 500ms);
    CHECK(watch.elapsed() < 500ms + watch.slack());
}

TEST_CASE("a stop token or close() ends the wait for a stuck name lookup", "[connecting]") {
    Transport transport{"amqp-consoomer://stuck.invalid/%2f/orders?connect_timeout=25"};
    const int before = stuck_lookups;
    Background connecting{[&](const std::stop_token& stop) { transport.connect(stop); }};
    REQUIRE(wait_until([&] { return stuck_lookups > before; }));
    const Stopwatch watch;

    SECTION("stop token") {
        CHECK_THROWS_AS(connecting.finish(), Cancelled);
    }
    SECTION("close") {
        transport.close();
        REQUIRE(wait_until([&] { return connecting.ended(); }));
        CHECK_THROWS_AS(connecting.finish(), Closed);
    }
    CHECK(watch.elapsed() < watch.slack());
}

TEST_CASE("a stuck name lookup does not hold up the lookup of the next host", "[connecting]") {
    Scene scene;
    Options options = scene.options("connect_timeout=2");
    options.connection.hosts = {{.name = "stuck.invalid"}, {.name = "localhost", .port = scene.relay.port()}};
    const int before = stuck_lookups;

    // The first host is a random one.
    for (int round = 0; round < 50 && stuck_lookups == before; ++round) {
        REQUIRE_NOTHROW(Transport{options}.connect());
    }

    CHECK(stuck_lookups > before);
}

} // namespace consoomer::testing
