#include "rig.hpp"
#include "support/paths.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#ifndef _WIN32
#include <pthread.h>
#endif

#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

std::string repeated(std::string_view part, std::size_t count) {
    std::string text;
    for (std::size_t i = 0; i < count; ++i) {
        text += part;
    }
    return text;
}

struct WithMap {
    std::map<std::string, int> map{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WithMap, map)

} // namespace

TEST_CASE("a messenger.yaml that would grow without end is refused by name") {
    const TempDir folder;
    const std::string text =
        GENERATE(std::string{","}, std::string{"a: 1\n---\n,"}, std::string{"]"},
                 "a: &a\n  ? " + std::string(500'000, 'k') + "\n  : 1\nb: [" + repeated("*a,", 50'000) + "]",
                 "a: &a !" + std::string(500'000, 't') + " 1\nb: [" + repeated("*a,", 50'000) + "]",
                 "a:\n" + repeated("-\n", 300'000));
    CAPTURE(text.substr(0, 20));
    const std::string file = folder.write("messenger.yaml", text);
    CHECK_THROWS_WITH(Config::from_yaml(file), ContainsSubstring(file));
}

TEST_CASE("a body may nest as deep as PHP reads, and brackets in its texts do not count") {
    Rig rig;
    const auto send = [&](const std::string& body) { rig.bus.send("async", raw_ping(body)); };
    CHECK_NOTHROW(send(std::string(511, '[') + std::string(511, ']')));
    CHECK_NOTHROW(send(R"(["\\","\")" + std::string(600, '[') + "\"]"));
    CHECK_THROWS_AS(send(std::string(512, '[') + std::string(512, ']')), InvalidArgument);
    CHECK_THROWS_AS(rig.bus.decode<Ping>(raw_ping(std::string(std::size_t{16} << 20U, '['))), DecodeError);
}

TEST_CASE("a long key is not copied for each list below it") {
    Rig rig;
    rig.bus.declare<WithMap>("WithMap");
    const std::string body =
        R"({"map":[],")" + std::string(4'000'000, 'k') + R"(":[)" + repeated("[],", 100'000) + "[]]}";
    CHECK(rig.bus.decode<WithMap>(Envelope{body, {{"type", "WithMap"}}}).map.empty());
}

TEST_CASE("an error about another message is an ordinary failure of the one being handled") {
    Rig rig;
    rig.bus.declare<WithMap>("WithMap").route_to("sync");
    std::function<void(const Context&)> action;
    bool about_itself = false;
    SECTION("a reply") {
        action = [](const Context&) { throw UnreadableReply{"too large"}; };
    }
    SECTION("another envelope") {
        action = [&](const Context&) { static_cast<void>(rig.bus.decode<Ping>(raw_ping("{"))); };
    }
    SECTION("a synchronous dispatch") {
        const auto error = GENERATE(std::make_exception_ptr(DecodeError{"bad"}), std::make_exception_ptr(Reject{}));
        rig.bus.on<WithMap>([error](const WithMap&) { std::rethrow_exception(error); });
        action = [&](const Context&) { rig.bus.dispatch(WithMap{}); };
    }
    SECTION("but not one about its own envelope") {
        action = [&](const Context& context) { static_cast<void>(rig.bus.decode<WithMap>(context.envelope)); };
        about_itself = true;
    }
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on_any(action);
    std::string parked_in;
    worker.on_failed([&](const Outcome& outcome) { parked_in = outcome.failure_transport; });
    rig.bus.dispatch(Ping{});
    rig.work_off(worker);
    CHECK(worker.metrics().retried == (about_itself ? 0U : 2U));
    CHECK(parked_in == (about_itself ? "failed.undecodable" : "failed"));
}

TEST_CASE("the bus that a message names is kept") {
    Config config = memory_config();
    config.bus_name = "ours";
    Rig rig{config};
    const std::string theirs = R"([{"busName":"theirs"}])";
    rig.bus.dispatch(Ping{}, HeaderStamp{stamp_header("BusNameStamp"), theirs});
    rig.bus.send("async", raw_ping("{}", {{stamp_header("BusNameStamp"), theirs}}));
    CHECK(rig.waiting("async").at(0).headers().text(stamp_header("BusNameStamp")) == theirs);
    CHECK(rig.waiting("async").at(1).headers().text(stamp_header("BusNameStamp")) == theirs);
}

TEST_CASE("a fresh copy has its errors cut to fit a broker, and is refused for a malformed body in PHP's own format") {
    const nlohmann::json errors = nlohmann::json::array({nlohmann::json::object(
        {{"exceptionClass", "E"}, {"exceptionMessage", "why"}, {"flattenException", std::string(140'000, 't')}})});
    const Envelope failed = raw_ping("{}", {{stamp_header("ErrorDetailsStamp"), errors.dump()}});
    CHECK_NOTHROW(detail::checked_size(with_fresh_count(failed).headers()));
    CHECK(history_of(with_fresh_count(failed)).error == ErrorDetails{"E", "why"});
    const Envelope full = failed.with_header("filler", std::string(detail::largest_headers - 50, 'x'));
    CHECK_NOTHROW(detail::checked_size(with_fresh_count(full).headers()));

    Rig rig;
    const Envelope php{R"(O:36:\"Symfony\\Component\\Messenger\\Envelope\":2:{SentToFailureTransportStamp})"};
    CHECK_THROWS_WITH(with_fresh_count(php), ContainsSubstring("PHP's own format"));
    CHECK_THROWS_WITH(rig.bus.send_back(php), ContainsSubstring("PHP's own format"));
    CHECK_THROWS_AS(rig.bus.send("async", php), InvalidArgument);
}

TEST_CASE("a worker refuses failure transports that lead back to its queue in several steps") {
    const auto make = [](const std::string& last) {
        const Bus bus{{.transports = {{.name = "a", .dsn = "amqp://localhost/%2f/jobs", .failure_transport = "b"},
                                      {.name = "b", .dsn = "amqp://localhost/%2f/failed", .failure_transport = "c"},
                                      {.name = "c", .dsn = last}}}};
        const Worker worker{bus, {.transports = {"a"}}};
    };
    CHECK_THROWS_WITH(make("amqp://127.0.0.1:5672/%2f/jobs"), ContainsSubstring("'c' are the same queue"));
    CHECK_NOTHROW(make("amqp://localhost/%2f/dead"));
    CHECK_NOTHROW(make("redis://localhost/dead"));
}

TEST_CASE("what a stopping worker gives back is counted, and handlers have their caller's signal mask") {
    Rig rig{memory_config(retries(0))};
    rig.bus.in_memory("failed").set_down(true);
    Worker worker{rig.bus, {.transports = {"async"}}};
#ifndef _WIN32
    sigset_t mask{};
#endif
    worker.on<Ping>([&](const Ping& ping) {
        if (ping.id == 1) {
            always_fail(ping);
        }
#ifndef _WIN32
        pthread_sigmask(SIG_SETMASK, nullptr, &mask);
#endif
        worker.stop();
        throw Cancelled{"stopping"};
    });
    rig.bus.dispatch(Ping{1});
    rig.bus.dispatch(Ping{2});
    Running{worker}.wait();
    CHECK(worker.metrics().given_back == 2);
    CHECK(rig.waiting("async").size() == 2);
#ifndef _WIN32
    CHECK(sigismember(&mask, SIGTERM) == 0);
#endif
}
