#include "fixtures.hpp"
#include "platform/posix/linux_calls.hpp"
#include "support/relay.hpp"

#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;
using namespace std::string_literals;

namespace {

/// macOS empties a pipe that its reader closes, so the last line that was read may be given back too.
#ifdef CONSOOMER_LINUX_CALLS
constexpr std::size_t most_repeated = 0;
#else
constexpr std::size_t most_repeated = 1;
#endif

bool gets_back(BoundQueue& queue, std::size_t unread) {
    return wait_until([&] {
        const bool ended = queue.peer.consumer_count(queue.name) == 0;
        const std::size_t count = queue.peer.message_count(queue.name);
        return ended && count >= unread && count <= unread + most_repeated;
    });
}

} // namespace

TEST_CASE("consume --count takes that many and does not touch the rest", "[consume]") {
    BoundQueue queue;
    const std::size_t count = GENERATE(1U, 3U, 250U);
    queue.peer.publish_numbered(queue.name, "", count + 20);

    CHECK(lines_of(cli_ok({"consume", queue.dsn(), "--count", std::to_string(count)})) == numbered(count));
    REQUIRE(queue.comes_to(20));
    // Symfony charges a redelivered message one of its retries.
    CHECK(std::ranges::none_of(queue.peer.drain(queue.name), &PeerMessage::redelivered));
}

TEST_CASE("consume --idle-timeout ends when the queues are empty", "[consume]") {
    BoundQueue queue;
    const std::string other = queue.peer.temporary_name();
    const std::string dsn = shared_broker().dsn(queue.name, "queues[]=" + queue.name + "&queues[]=" + other);
    cli_ok({"setup", dsn});
    queue.peer.publish_numbered(queue.name, "", 150);

    CHECK(lines_of(cli_ok({"consume", dsn, "--idle-timeout", "1s", "--count", "320"})).size() == 300);
    CHECK(queue.comes_to(0));
    CHECK(queue.peer.message_count(other) == 0);
}

TEST_CASE("consume --json has the body, its origin, headers and properties", "[consume]") {
    BoundQueue queue;
    queue.peer.bind(queue.name, queue.name, "eu");
    queue.peer.publish(queue.name, "eu",
                       {.body = "Grüße\n\x1b\x7f\xc2\x9b",
                        .headers = {{"n", 7}, {"nested", Table{{"list", Array{true, "x"}}}}, {"raw", "\xff"}},
                        .properties = {.priority = 3, .message_id = "m1", .timestamp = Timestamp{1700000000}}});
    queue.peer.publish(queue.name, "", {.body = "\0\xff\xfe"s});
    const Words lines = lines_of(cli_ok({"consume", queue.dsn(), "--json", "--count", "2"}));

    REQUIRE(lines.size() == 2);
    CHECK(std::ranges::all_of(lines[0], [](char c) { return c >= ' ' && c <= '~'; }));
    CHECK(json_at(lines[0], "/body") == "Grüße\n\x1b\x7f\xc2\x9b");
    CHECK(json_at(lines[0], "/queue") == queue.name);
    CHECK(json_at(lines[0], "/routing_key") == "eu");
    CHECK(json_at(lines[0], "/redelivered") == "false");
    CHECK(json_at(lines[0], "/headers") == R"({"n":7,"nested":{"list":[true,"x"]},"raw":{"base64":"/w=="}})");
    CHECK(json_at(lines[0], "/properties") == R"({"message_id":"m1","priority":3,"timestamp":1700000000})");
    CHECK(json_at(lines[1], "/body") == "AP/+");
    CHECK(json_at(lines[1], "/body_encoding") == "base64");
}

TEST_CASE("consume gives a file or a pipe the exact bytes", "[consume]") {
    BoundQueue queue;
    const std::string body = "\0\xff\x1b"s + Random{}.bytes(500'000);
    queue.peer.publish(queue.name, "", {.body = body});
    const std::string script = GENERATE(R"("$@")", R"("$@" | cat)");

    CHECK((run_checked(in_shell(script, {"consume", queue.dsn(), "--count", "1"})) == body + '\n'));
    CHECK(queue.comes_to(0));
}

TEST_CASE("consume lets no control character reach a terminal", "[consume]") {
    BoundQueue queue;
    queue.peer.publish(queue.name, "", {.body = "\x1b[2J\a\r\n\xc2\x9b\xff\0 Grüße 日本 \xe2\x80\xae\xe2\x80\xac"s});

    CHECK(OnTerminal{{"consume", queue.dsn(), "--count", "1"}}.finish().out ==
          R"(\x1b[2J\x07\r\n\xc2\x9b\xff\x00 Grüße 日本 \xe2\x80\xae\xe2\x80\xac)"
          "\n");
}

TEST_CASE("consume gives back what a closed pipe did not read", "[consume]") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 500);
    // Unlike `head`, bash takes no more from a pipe than the line, however late it starts.
    const ProcessResult result =
        run(in_shell(R"("$@" | for _ in 1 2 3; do read -r line; echo "$line"; done)", {"consume", queue.dsn()}));

    CHECK(result.status == 0);
    CHECK(result.err.empty());
    CHECK(lines_of(result.out) == numbered(3));
    CHECK(gets_back(queue, 497));
}

TEST_CASE("consume writes one line at a time, so that head loses none", "[consume]") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 500);

    CHECK(lines_of(run_checked(in_shell(R"("$@" | head -n 5)", {"consume", queue.dsn()}))) == numbered(5));
    CHECK(gets_back(queue, 495));
}

TEST_CASE("consume takes nothing when its output fails", "[consume]") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 5);
    const auto [script, status] = GENERATE(table<std::string, int>(
        {{R"("$@" >/dev/full)", 1}, {R"("$@" >&-)", 1}, {R"("$@" | true)", 0}, {R"("$@" | sleep 1.5)", 0}}));

    CHECK(run(in_shell(script, {"consume", queue.dsn()})).status == status);
    CHECK(queue.comes_to(5));
}

TEST_CASE("consume ends on a signal with all that it printed acked", "[consume]") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 10);
    Process consumer{cli_words({"consume", queue.dsn()})};
    REQUIRE(consumer.wait_for_output("9\n"));
    consumer.signal(GENERATE(SIGINT, SIGTERM));

    CHECK(consumer.wait().status == 0);
    CHECK(queue.comes_to(0));
}

TEST_CASE("consume ends on a signal while its reader is stuck, and keeps the half-written message", "[consume]") {
    BoundQueue queue;
    queue.peer.publish(queue.name, "", {.body = std::string(2'000'000, 'x')});
    Process consumer{in_shell(R"(exec "$@" > >(head -c 1 >&2; exec sleep 600))", {"consume", queue.dsn()})};
    REQUIRE(consumer.wait_for_output("x"));
    consumer.signal(SIGTERM);

    CHECK(consumer.wait().status == 0);
    CHECK(queue.comes_to(1));
}

TEST_CASE("consume does not pass off a lost broker as an empty queue", "[consume]") {
    BoundQueue queue;
    Relay relay{shared_broker().port()};
    Process consumer{cli_words({"consume", relay.dsn(queue.name, "queue=" + queue.name), "--idle-timeout", "20s"})};
    REQUIRE(wait_until([&] { return relay.count("basic.consume-ok") == 1; }));
    relay.refuse();
    relay.cut();

    CHECK(consumer.wait().status == 1);
}

TEST_CASE("consume takes rows from an SQL queue and releases the rest", "[consume]") {
    const TempDir folder;
    const std::string dsn = GENERATE(true, false) ? postgres_dsn() : "sqlite:///" + folder.file("app.db");
    cli_ok({"send", dsn, "\xff"});
    cli_ok({"send", dsn, "--lines"}, {.input = "b\nc\nd\n"});

    CHECK(cli_ok({"consume", dsn, "--count", "2"}) == "\xff\nb\n");
    CHECK(run_checked(in_shell(R"("$@" | { read -r line; echo "$line"; })", {"consume", dsn})) == "c\n");
    const auto rest = lines_of(cli_ok({"consume", dsn, "--json", "--idle-timeout", "1s"}));
    REQUIRE((!rest.empty() && rest.size() <= 1 + most_repeated));
    CHECK(json_at(rest.back(), "/body") == "d");
    CHECK(cli_ok({"failed", "list", dsn, "--json"}) == "[]\n");
}

TEST_CASE("consume --count waits for a slow reader, and gives back what that leaves", "[consume]") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 5);
    // The pause outlasts both the second for which it keeps step and the next.
    run_checked(in_shell(R"("$@" | { read -r _; sleep 3; read -r _; })", {"consume", queue.dsn(), "--count", "5"}));

    CHECK(gets_back(queue, 3));
}

TEST_CASE("consume ends although its reader waits for that before it reads", "[consume]") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 1);
    const TempDir folder;
    const std::string script = R"({ "$@"; touch ended; } | { until [ -e ended ]; do sleep 0.02; done; cat; })";

    CHECK(run_checked(in_shell(script, {"consume", queue.dsn(), "--count", "1"}), {.directory = folder.path()}, 30s) ==
          "0\n");
    CHECK(queue.comes_to(0));
}
