#include "fixtures.hpp"

#include "support/catch.hpp"
#include "support/relay.hpp"

#include <consoomer/consoomer.hpp>

#include <csignal>
#include <filesystem>
#include <list>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// Its counts lag by half a second at most, so that a short watch is enough.
const ManagedBroker& pruned_broker() {
    static const std::unique_ptr<ManagedBroker> broker = [] {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet
        setenv("RABBIT_ADVANCED", "[{rabbit, [{quorum_tick_interval, 250}]}].", 1);
        auto started = std::make_unique<ManagedBroker>("collect_statistics_interval = 250");
        unsetenv("RABBIT_ADVANCED"); // NOLINT(concurrency-mt-unsafe)
        return started;
    }();
    return *broker;
}

/// An exchange and a queue of one name, with delays.
struct DelayedQueue {
    explicit DelayedQueue(const std::string& query)
        : dsn{pruned_broker().dsn(name, "confirm_timeout=30&queue=" + name + query)} {
        transport.setup();
    }

    [[nodiscard]] Words prune(Words flags = {"--yes"}) const {
        flags.insert(flags.begin(), {"prune", dsn, "--management", pruned_broker().management_url(), "--watch", "2s"});
        return flags;
    }
    void send(const std::string& body, std::chrono::milliseconds delay) {
        transport.send(Envelope{body}.with(DelayStamp{delay}));
    }
    [[nodiscard]] std::string waiting(int milliseconds) const {
        return "delay_" + std::to_string(milliseconds) + '_' + name + '_';
    }
    /// The API may count a message for a while after it has gone, and until then its queue stays.
    [[nodiscard]] bool is_pruned_of(const std::string& queue, const Words& flags = {"--yes"}) {
        return wait_until([&] { return cli(prune(flags)).status == 0 && !peer.queue_exists(queue); }, 120s);
    }

    Peer peer{pruned_broker().port()};
    std::string name = peer.temporary_name("prune");
    std::string dsn;
    Transport transport{dsn};
};

/// A run whose first deletion a relay holds back, when every check has passed.
struct InterruptedPrune {
    InterruptedPrune(const std::string& query, std::chrono::milliseconds delay) : queue{query} {
        queue.transport.setup_delays({{.delay = delay, .queue = queue.name}});
        relay.stall_before("queue.delete");
    }

    /// It starts the command again if that has ended, as it does while the API has no count of a new quorum queue.
    bool is_about_to_delete() {
        if (!prune || !prune->running()) {
            Words words = queue.prune();
            words.at(1) = relay.dsn(queue.name, "rpc_timeout=300&queue=" + queue.name);
            prune = std::make_unique<Process>(cli_words(words));
        }
        return relay.has_cut();
    }

    DelayedQueue queue;
    Relay relay{pruned_broker().port()};
    std::unique_ptr<Process> prune;
};

std::string delay_queues_of(const std::string& type) {
    return "&delay.queue_type=" + type;
}

} // namespace

TEST_CASE("prune deletes a store's old objects, once it may") {
    BoundQueue queue;
    const TempDir folder;
    const std::string url = "file://" + folder.path().string();
    const std::string dsn = queue.dsn("claim_check_above=1&claim_check=" + url);
    cli_ok({"send", dsn, "old"});
    const std::filesystem::path old = *std::filesystem::directory_iterator{folder.path()};
    std::filesystem::last_write_time(old, std::chrono::file_clock::now() - 48h);
    CHECK(cli_ok({"consume", dsn, "--count", "1"}) == "old\n");
    cli_ok({"send", dsn, "new"});

    CHECK(cli({"prune", dsn}).status == 2);
    CHECK(cli({"prune", queue.dsn(), "--older-than", "1d"}).status == 2);
    CHECK(cli({"prune", dsn, "--older-than", "1d"}).status == 2); // there is no terminal to ask on
    CHECK_THAT(cli({"prune", url, "--older-than", "1d", "--dry-run"}).err, ContainsSubstring("1 object (3 bytes)"));
    CHECK(std::filesystem::exists(old));

    OnTerminal asking{{"prune", dsn, "--older-than", "1d"}};
    REQUIRE(asking.wait_for("[y/N]"));
    asking.type("y\n");
    CHECK(asking.finish().status == 0);
    CHECK_FALSE(std::filesystem::exists(old));
    CHECK(cli_ok({"consume", dsn, "--count", "1"}) == "new\n");
}

TEST_CASE("failed retry sends a parked claim check back by reference") {
    BoundQueue queue;
    const TempDir folder;
    const std::string dsn = queue.dsn("claim_check_above=1&claim_check=file://" + folder.file("bodies"));
    const std::string config =
        folder.write("messenger.yaml",
                     "framework:\n  messenger:\n    failure_transport: failed\n"
                     "    serializer: {default_serializer: messenger.transport.symfony_serializer}\n    transports:\n"
                     "      async: {dsn: '" +
                         dsn +
                         "', retry_strategy: {max_retries: 0}}\n"
                         "      failed: 'sqlite://" +
                         folder.file("failed.db") + "'\n");
    cli_ok({"send", dsn, R"({"page":1})", "-H", "type=App\\Scan"});
    cli_ok({"work", "async", "--config", config, "--limit", "1", "--", "false"});
    CHECK_THAT(cli_ok({"failed", "show", "failed", "--all", "--json", "--config", config}),
               ContainsSubstring("X-Consoomer-Claim-Key") && !ContainsSubstring("page"));
    cli_ok({"failed", "retry", "failed", "--all", "--yes", "--config", config});
    CHECK(cli_ok({"consume", dsn, "--count", "1"}) == "{\"page\":1}\n");
    CHECK(std::distance(std::filesystem::directory_iterator{folder.file("bodies")}, {}) == 1);
}

TEST_CASE("prune deletes the empty delay queues of its target, and no others", "[prune]") {
    const std::string type = GENERATE("classic", "quorum");
    DelayedQueue queue{delay_queues_of(type)};
    DelayedQueue other{delay_queues_of(type)};
    other.transport.setup_delays({{.delay = 10ms}});
    queue.transport.setup_delays({{.delay = 10ms}, {.delay = 20ms}, {.delay = 30ms, .queue = queue.name}});
    queue.transport.setup_delays({{.delay = 10ms, .routing_key = "retired"}});
    queue.send("waits", 1h);
    const std::string key_queue = queue.name + ".delay.to." + queue.name + "~key.";
    const std::string foreign = queue.name + ".audit";
    queue.peer.declare_queue(foreign, {{{"x-message-ttl", 5}, {"x-dead-letter-exchange", queue.name + ".delay.out"}}});
    queue.peer.bind(foreign, "amq.direct", queue.name);

    const ProcessResult unasked = cli(queue.prune({}));
    CHECK(unasked.status == 2);
    CHECK_THAT(unasked.out, ContainsSubstring(queue.waiting(10) + '\n'));
    CHECK(cli(queue.prune({"--dry-run"})).out == unasked.out);
    CHECK(queue.peer.queue_exists(queue.waiting(10)));

    CHECK(queue.is_pruned_of(queue.waiting(10), {"--yes", "--keep", "20ms"}));
    for (const std::string& gone : {queue.waiting(30) + '@' + queue.name, key_queue + "retired"}) {
        CHECK(queue.is_pruned_of(gone, {"--yes", "--keep", "20ms"}));
    }
    for (const std::string& kept : {queue.waiting(20), other.waiting(10), key_queue, foreign}) {
        CHECK(queue.peer.queue_exists(kept));
    }
    CHECK(queue.peer.message_count(queue.waiting(3'600'000)) == 1);
    queue.send("again", 10ms);
    CHECK(queue.peer.get(queue.name).body == "again");
}

TEST_CASE("prune refuses where a message without its delay queue would not come back", "[prune]") {
    DelayedQueue queue{delay_queues_of("classic")};
    queue.transport.setup_delays({{.delay = 10ms}});
    const std::string entry = queue.name + ".delay";
    queue.peer.bind(queue.name, entry);
    CHECK_THAT(cli(queue.prune()).err, ContainsSubstring("that is not consoomer's"));
    queue.peer.unbind(queue.name, entry);
    pruned_broker().api("PUT", "policies/%2f/" + queue.name,
                        R"({"definition":{"alternate-exchange":"amq.fanout"},"pattern":"^)" + entry + "$\"}");
    CHECK_THAT(cli(queue.prune()).err, ContainsSubstring("has an alternate-exchange"));
    CHECK(queue.peer.queue_exists(queue.waiting(10)));
}

TEST_CASE("prune leaves a quorum queue whose expired message has nowhere to go yet", "[prune]") {
    DelayedQueue queue{"&queue_arguments[x-max-length]=1&queue_arguments[x-overflow]=reject-publish"};
    queue.transport.send(Envelope{"fills it"});
    queue.transport.send(Envelope{"stuck"}.with(DelayStamp{10ms}).with(AmqpStamp{.queue = queue.name}));
    const std::string waiting = queue.waiting(10) + '@' + queue.name;
    REQUIRE(wait_until([&] {
        const std::string counts = pruned_broker().api("GET", "queues/%2f/" + waiting + "?columns=messages");
        return queue.peer.message_count(waiting) == 0 && counts == R"({"messages":1})";
    }));
    CHECK_THAT(cli(queue.prune()).err, ContainsSubstring("left 1 that turned out to be in use"));
    CHECK(queue.peer.queue_exists(waiting));
}

TEST_CASE("prune deletes a ladder only as a whole", "[prune]") {
    DelayedQueue queue{"&delay.strategy=ladder" + delay_queues_of(GENERATE("classic", "quorum"))};
    const std::string level = queue.name + ".delay.level0";
    queue.send("first", 6ms);
    CHECK(queue.peer.get(queue.name).body == "first");
    CHECK(queue.is_pruned_of(level + '1'));
    CHECK_FALSE(queue.peer.queue_exists(level + '2'));

    queue.send("second", 6ms);
    CHECK(queue.peer.get(queue.name).body == "second");
    queue.send("waits", 1h);
    CHECK(cli_ok(queue.prune()).empty());
}

TEST_CASE("a stopped prune binds the queues again, and keeps a second one out meanwhile", "[prune]") {
    DelayedQueue queue{delay_queues_of("classic")};
    queue.transport.setup_delays({{.delay = 10ms}});
    const auto bindings = [&queue] {
        return json_size(pruned_broker().api("GET", "exchanges/%2f/" + queue.name + ".delay/bindings/source"));
    };
    const std::size_t before = bindings();
    Words slow = queue.prune();
    *std::ranges::find(slow, "2s") = "1h";
    Process first{cli_words(slow)};
    REQUIRE(wait_until([&] { return bindings() == 0; }));
    CHECK_THAT(cli(queue.prune()).err, ContainsSubstring("another consoomer prune"));
    first.signal(SIGTERM);
    CHECK(first.wait().status == 1);
    CHECK(bindings() == before);
}

TEST_CASE("a message that is sent just before its delay queue is deleted arrives, and not early", "[prune]") {
    constexpr std::chrono::milliseconds delay = 16'384ms + 512ms;
    std::list<InterruptedPrune> all;
    for (const char* type : {"classic", "quorum"}) {
        for (const std::string strategy : {"queue", "ladder"}) {
            all.emplace_back(delay_queues_of(type) + "&delay.strategy=" + strategy, delay);
        }
    }
    REQUIRE(wait_until([&] { return std::ranges::count_if(all, &InterruptedPrune::is_about_to_delete) == 4; }, 120s));

    const auto due = std::chrono::steady_clock::now() + delay;
    for (InterruptedPrune& one : all) {
        // A ladder's first queue to go is that of the high priorities.
        const int priority = one.queue.dsn.ends_with("ladder") ? 5 : 0;
        one.queue.transport.send(Envelope{"just in time"}
                                     .with(DelayStamp{delay})
                                     .with(PriorityStamp{priority})
                                     .with(AmqpStamp{.queue = one.queue.name}));
        one.relay.resume();
    }
    const auto has_come = [](InterruptedPrune& one) { return one.queue.peer.message_count(one.queue.name) > 0; };
    REQUIRE(wait_until([&] { return std::ranges::any_of(all, has_come); }, 2 * patience));
    CHECK(std::chrono::steady_clock::now() >= due);
    for (InterruptedPrune& one : all) {
        INFO(one.queue.dsn);
        const ProcessResult result = one.prune->wait();
        CHECK(result.status == 0);
        CHECK_THAT(result.err, ContainsSubstring("sent meanwhile"));
        CHECK(one.queue.peer.get(one.queue.name).body == "just in time");
        CHECK_FALSE(has_come(one));
    }
}

TEST_CASE("senders that keep using a delay lose nothing to prune", "[prune]") {
    DelayedQueue queue{delay_queues_of(GENERATE("classic", "quorum")) + "&retry=1"};
    queue.transport.setup_delays({{.delay = 2ms}, {.delay = 4ms}});
    Process prune{cli_words(queue.prune())};
    std::size_t sent = 0;
    REQUIRE(wait_until(
        [&] {
            const std::string body = std::to_string(sent++);
            queue.send(body, 2ms);
            CHECK(queue.peer.get(queue.name).body == body);
            return !prune.running();
        },
        120s));
    CHECK(prune.wait().status == 0);
    CHECK(queue.peer.queue_exists(queue.waiting(2)));
    CHECK(queue.peer.message_count(queue.name) == 0);
}

TEST_CASE("prune finds a delay queue on a later page of the API", "[prune]") {
    DelayedQueue queue{delay_queues_of("classic")};
    queue.transport.setup_delays({{.delay = 10ms}});
    for (int index = 0; index < 520; ++index) {
        queue.peer.declare_queue("a" + std::to_string(index), {.durable = false});
    }
    CHECK_THAT(cli_ok(queue.prune({"--dry-run"})), ContainsSubstring(queue.waiting(10) + '\n'));
}
