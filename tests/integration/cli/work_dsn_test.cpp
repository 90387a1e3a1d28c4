// work on a DSN alone, and the commands that look after such a worker.
#include "fixtures.hpp"

#include <algorithm>
#include <chrono>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

auto has_no_foreign_word() {
    return Catch::Matchers::Predicate<std::string>(
        [](const std::string& text) {
            return std::ranges::none_of(Words{"PHP", "Symfony", "octrine", "YAML"}, [&text](const std::string& word) {
                return text.find(word) != std::string::npos;
            });
        },
        "says nothing of PHP, Symfony, Doctrine or YAML");
}

/// A queue that takes every routing key, with the failure queues that a worker may add.
struct TopicQueue {
    explicit TopicQueue(const std::string& query = {})
        : dsn{shared_broker().dsn(name, "exchange_type=topic&binding_keys[]=%23&queue=" + name + query)} {
        cli_ok({"setup", dsn});
    }
    TopicQueue(const TopicQueue&) = delete;
    TopicQueue& operator=(const TopicQueue&) = delete;
    ~TopicQueue() {
        for (const char* suffix : {".failed", ".failed.undecodable", ".undecodable", ".suspect", ".0", ".1", ".2"}) {
            CHECK_NOTHROW(peer.delete_queue(name + suffix));
        }
    }

    Peer peer;
    std::string name = peer.temporary_name("cli");
    std::string dsn;
};

/// The ready messages of each queue that `stats` shows, as "QUEUE=COUNT" with `prefix` cut from the name.
Words ready_counts(const std::string& dsn, const std::string& prefix) {
    const std::string json = cli_ok({"stats", dsn, "--json"});
    Words counts;
    for (const std::string& index : numbered(json_size(json))) {
        counts.push_back(json_at(json, "/" + index + "/queue").substr(prefix.size()) + '=' +
                         json_at(json, "/" + index + "/ready"));
    }
    return counts;
}

} // namespace

TEST_CASE("work on a DSN takes any body, and its type from the property, the header or the key", "[dsn]") {
    TopicQueue queue;
    queue.peer.publish(queue.name, "key",
                       {.body = "{}", .headers = {{"type", "header"}}, .properties = {.type = "property"}});
    queue.peer.publish(queue.name, "key", {.body = "\xff{", .headers = {{"type", "header"}}});
    queue.peer.publish(queue.name, "order.created", {.body = "text"});
    queue.peer.publish(queue.name, "", {.body = ""});
    const ProcessResult result =
        cli({"work", "-", "--limit", "4", "--", "sh", "-c", "cat; echo :${CONSOOMER_TYPE-none}"},
            {.env = {{"CONSOOMER_DSN", queue.dsn}}});

    CHECK(result.status == 0);
    CHECK(lines_of(result.out) == Words{"{}:property", "\xff{:header", "text:order.created", ":none"});
    CHECK_THAT(result.err, ContainsSubstring("working " + queue.name) && ContainsSubstring("4 handled"));
}

TEST_CASE("work retries after each delay and then parks, where stats, consume and purge find it", "[dsn]") {
    TopicQueue queue;
    CHECK(ready_counts(queue.dsn, queue.name) == Words{"=0"});
    queue.peer.publish(queue.name, "order.created", {.body = "not JSON", .headers = {{"tenant", "acme"}}});
    const auto start = std::chrono::steady_clock::now();
    const ProcessResult result = cli({"work", queue.dsn, "--retry-delays", "50ms,0.3s", "--limit", "3", "--", "sh",
                                      "-c", "echo $CONSOOMER_RETRY_COUNT $CONSOOMER_TYPE; exit 1"});

    CHECK(std::chrono::steady_clock::now() - start >= 350ms);
    CHECK(lines_of(result.out) == Words{"0 order.created", "1 order.created", "2 order.created"});
    CHECK_THAT(result.err, ContainsSubstring("2 retried, 1 parked") && has_no_foreign_word());
    CHECK(ready_counts(queue.dsn, queue.name) == Words{"=0", ".failed=1"});
    SECTION("consume") {
        const std::string json = cli_ok({"consume", queue.dsn, "--parked", "--count", "1", "--json"});
        CHECK(json_at(json, "/body") == "not JSON");
        CHECK(json_at(json, "/queue") == queue.name + ".failed");
        CHECK(json_at(json, "/headers/tenant") == "acme");
    }
    SECTION("purge") {
        queue.peer.publish(queue.name, "waiting", {});
        cli_ok({"purge", queue.dsn, "--parked", "--yes"});
        CHECK(ready_counts(queue.dsn, queue.name) == Words{"=1", ".failed=0"});
    }
}

TEST_CASE("setup --worker makes all that work needs with auto_setup=0", "[dsn]") {
    TopicQueue queue{"&auto_setup=0&max_body_bytes=5"};
    CHECK_FALSE(queue.peer.queue_exists(queue.name + ".failed"));
    cli_ok({"setup", queue.dsn, "--worker", "--retry-delays", "30ms"});
    queue.peer.publish(queue.name, "", {.body = "too long"});
    queue.peer.publish(queue.name, "", {.body = "short"});
    const ProcessResult result = cli({"work", queue.dsn, "--retry-delays", "30ms", "--limit", "3", "--", "false"});

    CHECK_THAT(result.err, ContainsSubstring("1 retried") && has_no_foreign_word());
    CHECK(ready_counts(queue.dsn, queue.name) == Words{"=0", ".failed=1", ".failed.undecodable=1"});
    const std::string unguarded = queue.dsn.substr(0, queue.dsn.rfind('&'));
    CHECK(cli_ok({"consume", unguarded, "--undecodable", "--count", "1"}) == "too long\n");
}

TEST_CASE("work on an SQL DSN parks where failed lists, retries and removes", "[dsn]") {
    const TempDir folder;
    const std::string database =
        GENERATE(false, true) ? shared_postgres().url() : "sqlite:///" + folder.file("jobs.db");
    const std::string dsn = database + "?queue_name=jobs&table_name=" + unique_table();
    cli_ok({"setup", dsn, "--worker"});
    cli_ok({"send", dsn, "not JSON", "-H", "type=mail.sent"});
    cli_ok({"send", dsn, "untyped"});
    const ProcessResult failing =
        cli({"work", dsn, "--retry-delays", "none", "--limit", "2", "--", "sh", "-c", "echo no luck >&2; exit 1"});
    CHECK_THAT(failing.err, ContainsSubstring("0 retried, 2 parked") && has_no_foreign_word());

    CHECK(ready_counts(dsn, "jobs") == Words{"=0", ".failed=2"});
    CHECK_THAT(cli({"failed", "list", dsn}).err, ContainsSubstring("add --parked for the 2 failed messages"));
    const std::string listed = cli_ok({"failed", "list", dsn, "--parked", "--json"});
    CHECK(json_at(listed, "/0/type") == "mail.sent");
    CHECK(json_at(listed, "/0/error") == "exit 1: no luck");
    CHECK_THAT(cli_ok({"failed", "show", dsn, "--parked", "--all"}),
               ContainsSubstring("not JSON") && has_no_foreign_word());

    cli_ok({"failed", "retry", dsn, "--parked", "--type", "mail.sent"});
    CHECK(ready_counts(dsn, "jobs") == Words{"=1", ".failed=1"});
    cli_ok({"failed", "remove", dsn, "--parked", "--all", "--yes"});
    CHECK(cli_ok({"work", dsn, "--limit", "1", "--", "sh", "-c",
                  "cat; echo :$CONSOOMER_TYPE:$CONSOOMER_RETRY_COUNT"}) == "not JSON:mail.sent:0\n");
    CHECK(ready_counts(dsn, "jobs") == Words{"=0"});
}

TEST_CASE("work --rate spaces the commands out, however many threads there are", "[dsn]") {
    TopicQueue queue;
    queue.peer.publish_numbered(queue.name, "", 5);
    const auto start = std::chrono::steady_clock::now();
    const std::string out =
        cli_ok({"work", queue.dsn, "--threads", "5", "--rate", "1/200ms", "--limit", "5", "--", "cat"});

    CHECK(std::chrono::steady_clock::now() - start >= 800ms);
    CHECK(out.size() == 5);
}

TEST_CASE("work keeps the order of a key through a retry, while another key goes on", "[dsn]") {
    TopicQueue queue;
    const TempDir folder;
    for (const std::string body : {"a1", "a2", "a3", "b1"}) {
        queue.peer.publish(queue.name, "", {.body = body, .headers = {{"account", body.substr(0, 1)}}});
    }
    // a1 waits for b1, and then fails once.
    const std::string script = R"sh(body=$(cat)
        if [ $body = a1 ] && [ ! -e tried ]; then until [ -e b1 ]; do sleep 0.02; done; touch tried; exit 1; fi
        echo $body; touch $body)sh";
    Process worker{cli_words({"work", queue.dsn, "--threads", "4", "--order-by", "account", "--retry-delays", "50ms",
                              "--", "sh", "-c", script}),
                   {.directory = folder.path()}};

    REQUIRE(wait_until([&] { return lines_of(worker.out()).size() == 4; }));
    CHECK(lines_of(worker.out()) == Words{"b1", "a1", "a2", "a3"});
}

TEST_CASE("--retry-delays, --rate, --order-by and --parked apply to a config's transport too", "[dsn]") {
    Application application;
    application.publish("{}", {{"account", 7}});
    const ProcessResult result =
        application.run({"work", "async", "--retry-delays", "10ms, 10ms", "--rate", "1000", "--limit", "3", "--", "sh",
                         "-c", "echo $CONSOOMER_RETRY_COUNT; exit 1"});

    CHECK(lines_of(result.out) == numbered(3));
    CHECK(json_size(application.ok({"failed", "list", "async", "--parked", "--json"})) == 1);
    application.ok({"failed", "retry", "async", "--parked", "--all"});
    CHECK(application.ok({"work", "async", "--order-by", "account", "--limit", "1", "--", "cat"}) == "{}");
}

TEST_CASE("every command works on all the partitions of a DSN", "[dsn]") {
    TopicQueue queue{"&partitions=3"};
    const auto fill = [&queue] {
        for (const std::string& partition : numbered(3)) {
            queue.peer.publish("", queue.name + '.' + partition, {.body = partition});
        }
        REQUIRE(wait_until([&] {
            const Words counts = ready_counts(queue.dsn, queue.name);
            return counts.size() >= 3 && Words{counts.begin(), counts.begin() + 3} == Words{".0=1", ".1=1", ".2=1"};
        }));
    };
    CHECK(json_at(cli_ok({"check", queue.dsn, "--json"}), "/partitions") == "3");
    const std::string report = cli_ok({"doctor", queue.dsn});
    CHECK_THAT(report, ContainsSubstring("queue " + queue.name + ".2") && ContainsSubstring("every partition"));

    fill();
    CHECK_THAT(cli({"purge", queue.dsn, "--yes"}).err, ContainsSubstring("deleted 3 messages"));
    fill();
    CHECK(std::ranges::is_permutation(lines_of(cli_ok({"consume", queue.dsn, "--count", "3"})), numbered(3)));

    fill();
    cli_ok({"send", queue.dsn, "3", "--routing-key", "account.3"});
    cli_ok({"work", queue.dsn, "--limit", "4", "--", "sh", "-c", "exit 65"});
    CHECK(
        std::ranges::is_permutation(lines_of(cli_ok({"consume", queue.dsn, "--parked", "--count", "4"})), numbered(4)));
    CHECK(ready_counts(queue.dsn, queue.name).at(3) == ".failed=0");
}

TEST_CASE("wrong usage of a DSN's worker says what to do, in that worker's own words", "[dsn]") {
    const Socket closed = Socket::reserve_port();
    const std::string server = "amqp-consoomer://app:s3cret@127.0.0.1:" + std::to_string(closed.port()) + "/%2f/shop";
    const std::string dsn = server + "?queue=billing";
    const auto [words, advice] = GENERATE_COPY(table<Words, std::string>({
        {{"work", dsn}, "after --"},
        {{"work", "--", "true"}, "needs a DSN"},
        {{"work", "billing", "--", "true"}, "is not a DSN"},
        {{"work", server, "--", "true"}, "queue=NAME"},
        {{"work", dsn, dsn, "--", "true"}, "one DSN"},
        {{"work", "redis://app:s3cret@127.0.0.1", "--", "true"}, "amqp-consoomer://"},
        {{"work", "amqp" + server.substr(server.find(':')), "--", "true"}, "amqp-consoomer://"},
        {{"work", dsn, "--retry-delays", "1s,10", "--", "true"}, "with a unit"},
        {{"work", dsn, "--retry-delays", "1s,", "--", "true"}, "with a unit"},
        {{"work", dsn, "--rate", "0", "--", "true"}, "100/s"},
        {{"work", dsn, "--rate", "5/0s", "--", "true"}, "100/s"},
        {{"work", dsn, "--rate", dsn, "--", "true"}, "100/s"},
        {{"work", dsn, "--order-by", "", "--", "true"}, "--order-by"},
        {{"consume", dsn, "--parked", "--undecodable"}, "not both"},
        {{"setup", server, "--worker"}, "queue=NAME"},
        {{"failed", "remove", dsn, "--parked"}, "--all"},
    }));
    CAPTURE(words);
    const ProcessResult result = cli(words);

    CHECK(result.status == 2);
    CHECK_THAT(result.err, ContainsSubstring(advice) && !ContainsSubstring("s3cret") && !ContainsSubstring("yaml") &&
                               has_no_foreign_word());
}

TEST_CASE("the help needs no knowledge of another framework", "[dsn]") {
    Words words = GENERATE(Words{}, Words{"work"}, Words{"setup"}, Words{"stats"}, Words{"consume"}, Words{"failed"},
                           Words{"failed", "retry"});
    words.emplace_back("--help");

    CHECK_THAT(cli_ok(words), has_no_foreign_word());
}
