#include "fixtures.hpp"

#include <csignal>
#include <filesystem>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

constexpr const char* traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

bool has_ready(Application& application, std::size_t count) {
    return wait_until([&] { return application.peer.message_count(application.queue) == count; });
}

} // namespace

TEST_CASE("work gives the command the body, the metadata and its own arguments, with no shell", "[work]") {
    Application application;
    application.publish(R"({"id":1})", {{"tenant", "$(exit 1)"}});
    const std::string script =
        R"sh(cat; echo; printf '%s\n' "$CONSOOMER_TYPE" "$CONSOOMER_TRANSPORT" "$CONSOOMER_QUEUE" \
        "$CONSOOMER_RETRY_COUNT" "${TRACEPARENT-none}" "$@" "$CONSOOMER_HEADERS")sh";
    const Words lines = lines_of(application.ok(
        {"work", "async", "--limit", "1", "--", "bash", "-c", script, "name", "[a,b]", "$HOME *", "--limit"},
        {.env = {{"TRACEPARENT", traceparent}}}));

    REQUIRE(lines.size() == 10);
    CHECK(Words{lines.begin(), lines.begin() + 9} == Words{R"({"id":1})", R"(App\Message\Ping)", "async",
                                                           application.queue, "0", "none", "[a,b]", "$HOME *",
                                                           "--limit"});
    CHECK(json_at(lines[9], "/tenant") == "$(exit 1)");
    CHECK(has_ready(application, 0));
}

TEST_CASE("work passes none of its own descriptors to the command", "[work]") {
    Application application;
    application.publish("{}");
    // The last is the folder that ls is reading.
    CHECK(application.ok({"work", "async", "--limit", "1", "--", "ls", "/proc/self/fd"}) == "0\n1\n2\n3\n");
}

TEST_CASE("work copes with a large body that is not read, and with huge headers", "[work]") {
    Application application;
    application.publish(R"({"text":")" + std::string(3'000'000, 'x') + R"("})",
                        {{"big", std::string(100'000, '"')}, {"small", 1}});

    CHECK(json_at(application.ok({"work", "async", "--limit", "1", "--", "printenv", "CONSOOMER_HEADERS"}), "/small") ==
          "1");
    CHECK(has_ready(application, 0));
}

TEST_CASE("work parks on 65 at once, and on anything else after the retries", "[work]") {
    Application application;
    application.publish("{}");
    const auto [ending, attempts, error] = GENERATE(table<std::string, std::size_t, std::string>({
        {"exit 65", 1, "exit 65: no such user"},
        {"exit 3", 2, "exit 3: no such user"},
        {"kill -9 $$", 2, "killed by signal 9: no such user"},
    }));
    const ProcessResult result =
        application.run({"work", "async", "--limit", std::to_string(attempts), "--", "sh", "-c",
                         "echo $CONSOOMER_RETRY_COUNT; printf 'trace\nno such user\n' >&2; " + ending});

    CHECK(result.status == 0);
    CHECK(lines_of(result.out) == numbered(attempts));
    CHECK_THAT(result.err, ContainsSubstring("trace\nno such user\n") && ContainsSubstring("1 parked"));
    CHECK(json_at(application.ok({"failed", "list", "failed", "--json"}), "/0/error") == error);
    CHECK(has_ready(application, 0));
}

TEST_CASE("a traceparent travels through a retry, its delay, two SQL rows, failed retry and send", "[work]") {
    Application application;
    BoundQueue next;
    application.publish("{}", {{"traceparent", traceparent}, {"tracestate", "vendor=1"}});
    const std::string seen = std::string{traceparent} + " vendor=1";

    CHECK(lines_of(application.ok({"work", "async", "failed", "--limit", "3", "--", "sh", "-c",
                                   "echo $CONSOOMER_TRANSPORT $TRACEPARENT $TRACESTATE; exit 1"})) ==
          Words{"async " + seen, "async " + seen, "failed " + seen});
    CHECK(json_at(application.ok({"failed", "show", "dead", "--all", "--json"}), "/0/headers/traceparent") ==
          traceparent);

    application.ok({"failed", "retry", "dead", "--all"});
    application.ok({"work", "async", "--limit", "1", "--", program("consoomer"), "send", next.dsn()});
    CHECK(next.peer.get(next.name).headers.text("traceparent") == traceparent);
}

TEST_CASE("work --threads runs commands side by side", "[work]") {
    Application application;
    for (const char* id : {"1", "2", "3"}) {
        application.publish(std::string{R"({"id":)"} + id + '}');
    }
    const std::string meet = "touch $(tr -dc 0-9); until [ -e 1 ] && [ -e 2 ] && [ -e 3 ]; do sleep 0.02; done";
    const ProcessResult result =
        application.run({"work", "async", "--threads", "3", "--limit", "3", "--", "sh", "-c", meet},
                        {.directory = application.folder.path()});

    CHECK_THAT(result.err, ContainsSubstring("stopped at --limit: 3 handled"));
}

TEST_CASE("work --time-limit ends an idle worker", "[work]") {
    const ProcessResult result = Application{}.run({"work", "async", "failed", "--time-limit", "200ms", "--", "true"});

    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("stopped at --time-limit"));
}

TEST_CASE("work lets a running command finish on Ctrl-C, and gives back the rest", "[work]") {
    Application application;
    application.publish("{}");
    application.publish(R"({"second":true})");
    Process worker{cli_words(application.with_config(
                       {"work", "async", "--", "sh", "-c", "echo started; until [ -e go ]; do sleep 0.02; done"})),
                   {.directory = application.folder.path()}};
    REQUIRE(worker.wait_for_output("started"));
    // A terminal signals the whole foreground group.
    ::kill(-worker.pid(), SIGINT);
    REQUIRE(wait_until([&] { return application.peer.consumer_count(application.queue) == 0; }));
    application.folder.write("go", "");
    const ProcessResult result = worker.wait();

    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("1 handled, 0 retried"));
    CHECK(application.peer.get(application.queue).body == R"({"second":true})");
}

TEST_CASE("work kills a command that outlasts the stop, and its message costs no retry", "[work]") {
    Application application;
    application.publish("{}");
    Process worker{cli_words(application.with_config(
        {"work", "async", "--stop-timeout", "100ms", "--", "sh", "-c", "trap '' TERM; echo $$; exec sleep 600"}))};
    REQUIRE(wait_until([&] { return worker.out().ends_with('\n'); }));
    worker.signal(SIGTERM);
    const ProcessResult result = worker.wait();

    CHECK(result.status == 0);
    CHECK_FALSE(std::filesystem::exists("/proc/" + lines_of(result.out).at(0)));
    CHECK(application.peer.get(application.queue).headers.size() == 1);
}

TEST_CASE("work --command-timeout ends a stuck command and retries its message", "[work]") {
    Application application;
    application.publish("{}");
    application.ok({"work", "async", "--limit", "2", "--command-timeout", "100ms", "--", "sleep", "600"});

    CHECK_THAT(application.ok({"failed", "list", "failed"}), ContainsSubstring("--command-timeout"));
}

TEST_CASE("work charges no message for a command that cannot start", "[work]") {
    Application application;
    application.publish("{}");
    const std::string script = application.folder.write("handle", "#!/bin/sh\r\nexit 0\r\n");
    std::filesystem::permissions(script, std::filesystem::perms::owner_all);
    const auto [command, advice] = GENERATE(table<std::string, std::string>(
        {{"no-such-program", "not in PATH"}, {"./messenger.yaml", "chmod +x"}, {"./handle", "no CR"}}));
    const ProcessResult result =
        application.run({"work", "async", "--", command}, {.directory = application.folder.path()});

    CHECK(result.status == 2);
    CHECK_THAT(result.err, ContainsSubstring(advice));
    CHECK(application.peer.get(application.queue).headers.size() == 1);
}

TEST_CASE("work parks a message that is not Symfony's JSON, where failed can show it", "[work]") {
    Application application;
    application.publish("\xff{");

    CHECK(application.ok({"work", "async", "--limit", "1", "--", "echo", "ran"}).empty());
    CHECK(json_at(application.ok({"failed", "show", "failed.undecodable", "--all", "--json"}), "/0/body") == "/3s=");
}

TEST_CASE("work stops when its output is closed, instead of failing every message", "[work]") {
    Application application;
    application.publish("{}");
    const ProcessResult result =
        run(in_shell(R"("$@" | true)", application.with_config({"work", "async", "--", "yes"})));

    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("stdout was closed"));
    CHECK(application.peer.get(application.queue).headers.size() == 1);
}

TEST_CASE("work hands the command a body above the library's size guard", "[work]") {
    Application application;
    const std::string body = R"({"text":")" + std::string(std::size_t{17} << 20U, 'x') + R"("})";
    application.publish(body);

    CHECK(application.ok({"work", "async", "--limit", "1", "--", "wc", "-c"}) == std::to_string(body.size()) + '\n');
}

TEST_CASE("work charges no retry for a command that is stopped together with it", "[work]") {
    Application application;
    application.publish("{}");
    const std::string ending = GENERATE("kill -TERM $$", "exit 143");
    const ProcessResult result = application.run({"work", "async", "--", "sh", "-c", "kill -TERM $PPID; " + ending});

    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("0 retried"));
    CHECK(application.peer.get(application.queue).headers.size() == 1);
}

TEST_CASE("what work sets aside on RabbitMQ shows in stats, and consume can take it", "[work]") {
    Application application;
    const std::string failed = application.peer.temporary_name();
    const std::string broker = "amqp://127.0.0.1:" + std::to_string(shared_broker().port()) + "/%2f/";
    application.folder.write("messenger.yaml",
                             "framework:\n  messenger:\n    failure_transport: failed\n"
                             "    serializer: {default_serializer: messenger.transport.symfony_serializer}\n"
                             "    transports: {async: '" +
                                 broker + application.queue + "', failed: '" + broker + failed + "'}\n");
    application.ok({"setup"});
    CHECK(json_at(application.ok({"stats", "--json"}), "/2/ready") == "0"); // setup has created the queue
    application.publish("junk");
    application.ok({"work", "async", "--limit", "1", "--", "true"});

    const std::string json = application.ok({"stats", "--json"});
    CHECK(json_at(json, "/2/queue") == failed + ".undecodable");
    CHECK(json_at(json, "/2/ready") == "1");
    CHECK(application.ok({"consume", "failed.undecodable", "--count", "1"}) == "junk\n");
    application.peer.delete_queue(failed + ".undecodable");
}
