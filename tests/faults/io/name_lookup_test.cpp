#include "faults/traffic.hpp"

#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <thread>

namespace {
std::atomic<int> stuck_lookups{0};
}

/// Replaces the C library's for this whole program, so that no query leaves the machine.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* node, const char* service, const addrinfo* hints, addrinfo** result) {
    const std::string_view name = node != nullptr ? node : "";
    if (name == "stuck.invalid") {
        ++stuck_lookups;
        std::this_thread::sleep_for(std::chrono::hours{1});
    }
    if (name != "localhost" && name != "127.0.0.1") {
        return EAI_NONAME;
    }
    static const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
    return real(node, service, hints, result);
}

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
