// Delays and logins on brokers as their administrators set them up.
#include "integration/amqp/fixture.hpp"
#include "support/private_vhost.hpp"

#include <algorithm>
#include <iomanip>
#include <list>
#include <optional>
#include <sstream>

namespace consoomer::testing {

namespace {

/// As docs/permissions.md has the rabbitmqctl command: `... --priority N --apply-to KIND NAME 'PATTERN' 'DEFINITION'`.
PrivateVhost::Policy documented_shield(const std::string& command) {
    std::istringstream words{documented_line("rabbitmqctl " + command + " ")};
    PrivateVhost::Policy policy{.by_operator = command == "set_operator_policy"};
    std::string skipped;
    while (words >> skipped && skipped != "--priority") {
    }
    words >> policy.priority >> skipped >> policy.apply_to >> skipped >> std::quoted(policy.pattern, '\'', '\0') >>
        std::quoted(policy.definition, '\'', '\0');
    return policy;
}

/// Each case has an exchange, whose name its policy matches, and a queue, whose name it does not.
struct PolicyFixture {
    static constexpr std::chrono::milliseconds delay{1024};
    static constexpr std::size_t each_way = 2;

    void add_case(PrivateVhost::Policy policy, const std::string& query) {
        const std::string number = std::to_string(cases.size());
        policy.pattern = "case" + number + "x";
        vhost.add_policy(policy);
        const std::string dsn =
            vhost.dsn("guest", policy.pattern, "confirm_timeout=30&routing_key=eu&queue=inbox" + number + "&" + query);
        cases.push_back({policy.definition + " " + query, Transport{parse_dsn(dsn, {.logger = log.logger()})}});
    }

    void start() {
        vhost.create();
        peer.emplace(shared_broker().port(), vhost.name);
        peer->declare_exchange("dead", {.type = "fanout"});
        peer->declare_queue("dead");
        peer->bind("dead", "dead");
        for (Case& each : cases) {
            each.transport.setup();
        }
    }

    /// Sends to the exchange and to the queue, in all cases side by side.
    void check_all_arrive_once_and_not_early() {
        for (Case& each : cases) {
            const Envelope message = keyed("eu").with(DelayStamp{delay});
            const AmqpStamp to_queue{.routing_key = "eu", .queue = each.transport.options().topology.queue};
            for (const Envelope& envelope : {message, message.with(to_queue)}) {
                for (std::size_t i = 0; i < each_way; ++i) {
                    each.transport.send(envelope.with_header("sent", Clock::now().time_since_epoch().count()));
                }
            }
            each.arrivals = std::async(std::launch::async, arrivals_at, std::ref(each.transport));
        }
        for (Case& each : cases) {
            INFO(each.description);
            CHECK(each.arrivals.get() == Strings(2 * each_way, "eu"));
            CHECK(each.transport.get(0ms).empty());
        }
        CHECK(Peer{shared_broker().port(), vhost.name}.message_count("dead") == 0);
        CHECK_FALSE(log.contains("early"));
    }

    /// The routing key of each, or "early".
    static Strings arrivals_at(Transport& transport) {
        Strings arrivals;
        while (arrivals.size() < 2 * each_way) {
            const Envelope envelope = take_one(transport);
            const Clock::time_point sent{Clock::duration{envelope.headers().integer("sent").value_or(0)}};
            arrivals.push_back(Clock::now() - sent >= delay - 2ms ? received(envelope).routing_key : "early");
            transport.ack(envelope);
        }
        return arrivals;
    }

    struct Case {
        std::string description;
        Transport transport;
        std::future<Strings> arrivals{};
    };

    PrivateVhost vhost;
    RecordingLog log;
    std::optional<Peer> peer;
    std::list<Case> cases;
};

} // namespace

TEST_CASE_METHOD(PolicyFixture, "policies about dead letters neither copy nor misroute a delayed message",
                 "[policies]") {
    for (const std::string query : {"", "delay.queue_type=classic", "delay.strategy=ladder"}) {
        add_case({.definition = R"({"dead-letter-exchange":"dead"})"}, query);
        const bool ladder = query.ends_with("ladder");
        add_case({.definition = R"({"dead-letter-exchange":"dead","dead-letter-routing-key":"dead"})"},
                 ladder ? query + "&exchange_type=fanout" : query);
    }
    for (const std::string definition :
         {R"({"dead-letter-exchange":"dead","dead-letter-strategy":"at-least-once","overflow":"reject-publish"})",
          R"({"dead-letter-strategy":"at-most-once","delivery-limit":1,"alternate-exchange":"dead"})"}) {
        add_case({.definition = definition}, "");
    }
    start();
    // What the first release left behind.
    peer->declare_exchange("case0x.delay.out", {.type = "headers"});
    peer->declare_queue("case0x.delay.sink", {.arguments = {{"x-queue-type", "quorum"}, {"x-max-length", 0}}});
    peer->bind("case0x.delay.sink", "case0x.delay.out", "", {{"x-match", "all"}});
    check_all_arrive_once_and_not_early();
}

TEST_CASE_METHOD(PolicyFixture, "the documented policies shield delays from all others", "[policies]") {
    vhost.add_policy(documented_shield("set_policy"));
    vhost.add_policy(documented_shield("set_operator_policy"));
    const std::string limits = R"("message-ttl":1,"expires":1,"max-length":1,"max-length-bytes":1)";
    for (const std::string query : {"", "delay.queue_type=classic", "delay.strategy=ladder"}) {
        add_case({.definition = "{" + limits + R"(,"overflow":"drop-head","alternate-exchange":"dead",)" +
                                R"("dead-letter-exchange":"dead","dead-letter-routing-key":"dead"})"},
                 query);
        add_case({.definition = "{" + limits + "}", .apply_to = "queues", .by_operator = true}, query);
    }
    start();
    check_all_arrive_once_and_not_early();
}

TEST_CASE_METHOD(PolicyFixture, "without the shield, an early message is logged and a full queue refuses",
                 "[policies]") {
    add_case({.definition = R"({"message-ttl":1})"}, "");
    add_case({.definition = R"({"max-length":1})"}, "delay.queue_type=classic");
    add_case({.definition = R"({"max-length":1})"}, "");
    start();
    const Envelope message = keyed("eu").with(DelayStamp{1h});
    for (Case& each : cases) {
        const auto send_several = [&] {
            for (int i = 0; i < 5; ++i) {
                each.transport.send(message);
            }
        };
        if (&each == &cases.back()) {
            CHECK_THROWS_AS(send_several(), Nacked);
        } else {
            send_several();
            CHECK(ack_bodies(each.transport, 4).size() == 4);
        }
    }
    CHECK(wait_until([&] { return log.count("ms early") == 2; }));
}

TEST_CASE("each task works with the rights that the docs give it, and no others", "[policies]") {
    PrivateVhost vhost;
    const std::string sender = vhost.add_user_for({"Send"});
    const std::string receiver = vhost.add_user_for({"Receive, count or purge"});
    const std::string replier = vhost.add_user_for({"Send to one queue, or reply"});
    const std::string delayer = vhost.add_user_for({"Send with a delay"});
    const std::string retrier = vhost.add_user_for({"Send to one queue with a delay, on the ladder"});
    const std::string declarer = vhost.add_user_for({"Declare the topology"});
    const std::string delay_declarer = vhost.add_user_for({"Declare delays"});
    vhost.create();
    const auto as = [&](const std::string& user, const std::string& query = {}) {
        return Transport{vhost.dsn(user, "orders", "auto_setup=0&confirm_timeout=30&queue=billing&" + query)};
    };
    as(declarer).setup();
    Transport inbox = as(receiver);
    as(sender).send(Envelope{"x"});
    CHECK(inbox.message_count() == 1);
    CHECK(inbox.purge() == 1);
    const std::vector<TopologyFinding> findings = inbox.check_topology();
    CHECK(findings.size() == 2);
    CHECK(std::ranges::none_of(findings, &TopologyFinding::checked));

    Transport asker = as(sender);
    PendingReply reply = asker.request_async(Envelope{"question"}, 30s);
    const Envelope question = take_one(inbox);
    as(replier).reply(question, Envelope{"answer"});
    inbox.ack(question);
    CHECK(reply.wait().body() == "answer");

    for (const std::string query : {"delay.strategy=queue", "delay.strategy=ladder"}) {
        INFO(query);
        const Envelope message = Envelope{"x"}.with(DelayStamp{6ms});
        const auto refusal = thrown<BrokerError>([&] { as(delayer, query).send(message); });
        CHECK(refusal.reply_code() == 403);
        CHECK_THAT(refusal.what(), ContainsSubstring("consoomer setup"));

        as(delay_declarer, query).setup_delays({{.delay = 6ms}, {.delay = 6ms, .queue = "billing"}});
        Transport to_exchange = as(delayer, query);
        Transport to_queue = as(query.ends_with("ladder") ? retrier : delayer, query);
        for (const int priority : {0, 9}) {
            to_exchange.send(message.with(PriorityStamp{priority}));
            to_queue.send(message.with(PriorityStamp{priority}).with(AmqpStamp{.queue = "billing"}));
        }
        CHECK(ack_bodies(inbox, 4).size() == 4);
    }
    // Nothing could tell that the message has no way to its queue.
    CHECK_THROWS_AS(
        as(delayer, "delay.strategy=ladder").send(Envelope{}.with(DelayStamp{6ms}).with(AmqpStamp{.queue = "q"})),
        BrokerError);
}

TEST_CASE("a broker that denies transient queues delays all the same, and one that allows long logins takes them",
          "[policies]") {
    // RabbitMQ 3.10 cannot deny them.
    const std::string denial = "deprecated_features.permit.transient_nonexcl_queues = false\n";
    const PrivateBroker broker{(shared_broker().major_version() >= 4 ? denial : "") + "initial_frame_max = 16384"};
    Peer peer{broker.port()};
    for (const std::string strategy : {"queue", "ladder"}) {
        // The second transport finds the queues of the first.
        for (const std::string setup : {"0", "1"}) {
            Transport transport{broker.dsn(
                "orders", "durable=0&queue_flags=2&queue=billing&delay.strategy=" + strategy + "&auto_setup=" + setup)};
            transport.setup();
            transport.send(Envelope{"at once"});
            transport.send(Envelope{"later"}.with(DelayStamp{6ms}));
            transport.flush();
            CHECK(ack_bodies(transport, 2) == Strings{"at once", "later"});
        }
    }
    Transport administrator{broker.dsn("orders", "durable=0")};
    administrator.setup_delays({{.delay = 7ms}});
    CHECK(peer.queue_exists("delay_7_orders_"));

    Options options = parse_dsn(broker.dsn("orders"));
    options.connection.password = std::string(9600, 't');
    const auto error = thrown<ConnectionError>([&] { Transport{options}.connect(); });
    CHECK_THAT(error.what(), ContainsSubstring("check the user and password") && !ContainsSubstring("too long"));
}

TEST_CASE("a password too long for the broker's first frame is named as the cause", "[policies]") {
    Options options = parse_dsn(shared_broker().dsn("orders"));
    options.connection.password = std::string(9600, 't');
    const auto error = thrown<ConnectionError>([&] { Transport{options}.connect(); });
    CHECK(error.stage() == ConnectStage::login);
    CHECK_THAT(error.what(),
               ContainsSubstring("8192") && ContainsSubstring("initial_frame_max") && !ContainsSubstring("ttt"));
}

TEST_CASE_METHOD(Fixture, "numbers and booleans in Symfony's DSN reach the broker as such", "[policies]") {
    const std::string arguments = "&queues[" + name + "][arguments]";
    Transport transport{
        parse_symfony_dsn("amqp://127.0.0.1:" + std::to_string(relay.port()) + "/%2f/" + name +
                          "?delay[exchange_name]=" + other + arguments + "[x-queue-type]=quorum" + arguments +
                          "[x-delivery-limit]=1" + arguments + "[x-single-active-consumer]=true" + arguments +
                          "[x-quorum-initial-group-size]=1" + arguments + "[x-dead-letter-exchange]=" + dead_letters)};
    (void)dead_letter_option();
    transport.send(Envelope{"x"});
    transport.requeue(take_one(transport));
    transport.requeue(take_one(transport));
    CHECK(peer.get(dead_letters).body == "x");
}

} // namespace consoomer::testing
