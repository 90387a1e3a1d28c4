#include "fixtures.hpp"

#include <consoomer/transport.hpp>

#include <fmt/format.h>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// Starting a node is the slow part, so the cases share one, and each has a vhost there.
const ManagedBroker& broker_with_api() {
    static const ManagedBroker broker;
    return broker;
}

struct ManagedVhost {
    static std::string create() {
        std::string name = unique_name();
        broker_with_api().api("PUT", "vhosts/" + name);
        broker_with_api().api("PUT", "permissions/" + name + "/guest",
                              R"({"configure":".*","write":".*","read":".*"})");
        return name;
    }

    [[nodiscard]] std::string dsn(const std::string& query, const std::string& user = "guest") const {
        return fmt::format("amqp-consoomer://{}:guest@127.0.0.1:{}/{}/shop?confirm_timeout=30&{}", user, broker.port(),
                           vhost, query);
    }

    void put(const std::string& kind, const std::string& name, const std::string& json) const {
        broker.api("PUT", fmt::format("{}/{}/{}", kind, vhost, name), json);
    }

    /// Waits for the API's counts to catch up, until `stats --json` has these values.
    [[nodiscard]] bool stats_come_to(const std::string& target,
                                     const std::map<std::string, std::string>& values) const {
        std::string json;
        const bool came = wait_until(
            [&] {
                json = cli_ok({"stats", target, "--management", url, "--json"});
                return std::ranges::all_of(values, [&](const auto& value) {
                    return std::stoul(value.first.substr(1)) < json_size(json) &&
                           json_at(json, value.first) == value.second;
                });
            },
            2 * patience);
        UNSCOPED_INFO(json);
        return came;
    }

    [[nodiscard]] ProcessResult doctor(const std::string& target) const {
        return cli({"doctor", target, "--management", url});
    }

    /// Runs each command that doctor printed, as it stands, on our node.
    void follow_advice(const ProcessResult& report) const {
        const std::string lead = "      run         ";
        std::string script = fmt::format(R"(set -e
            rabbitmqctl() {{ "$0" ctl {} "$@"; }}
            curl() {{ command curl --noproxy '*' "$@" -u guest:guest; }})",
                                         broker.port());
        for (const std::string& line : lines_of(report.out)) {
            script += line.starts_with(lead) ? '\n' + line.substr(lead.size()) : "";
        }
        run_checked({"bash", "-c", script, source_path("scripts/broker")}, {}, 4 * patience);
    }

    void check_that_advice_mends(const std::string& target, const Words& findings) const {
        const ProcessResult before = doctor(target);
        for (const std::string& finding : findings) {
            CHECK_THAT(before.out, ContainsSubstring(finding));
        }
        CHECK(before.status == (before.out.find("FAIL") != std::string::npos ? 1 : 0));
        CHECK(before.out.find('\x1b') == std::string::npos);
        follow_advice(before);
        const ProcessResult after = doctor(target);
        CHECK_THAT(after.out, !ContainsSubstring("  run  ") && !ContainsSubstring("FAIL"));
        CHECK(after.status == 0);
    }

    const ManagedBroker& broker = broker_with_api();
    std::string url = broker.management_url();
    std::string vhost = create();
    Peer peer{broker.port(), vhost};
};

Envelope delayed_by(std::chrono::milliseconds delay, const AmqpStamp& address) {
    return Envelope{"later"}.with(DelayStamp{delay}).with(address);
}

} // namespace

TEST_CASE_METHOD(ManagedVhost, "stats adds unacked and delayed messages and rates, from any page", "[inspection]") {
    for (int i = 0; i < 510; ++i) {
        peer.declare_queue(fmt::format("a{}", i), {.arguments = {{"x-expires", 600'000}}, .durable = false});
    }
    const std::string target =
        dsn("exchange_type=topic&queues[eu][binding_keys][]=eu.*&queues[us][binding_keys][]=us.%23");
    Transport transport{target};
    transport.setup();
    CHECK(cli({"stats", target, "--management", url}).status == 0); // the API has no counts yet
    for (const char* key : {"eu.de", "eu.de", "us", "asia"}) {
        transport.send(delayed_by(1h, {.routing_key = key}));
    }
    transport.send(delayed_by(2h, {.queue = "eu"}));
    peer.publish_numbered("shop", "eu.fr", 4);
    const Envelope held = transport.get(patience).at(0);
    CHECK(stats_come_to(
        target,
        {{"/0/ready", "0"}, {"/0/unacked", "4"}, {"/0/delayed", "3"}, {"/1/unacked", "0"}, {"/1/delayed", "1"}}));

    Transport{target + "&delay.strategy=ladder"}.send(delayed_by(1h, {.routing_key = "us"}));
    CHECK(stats_come_to(target, {{"/2/queue", "shop.delay"}, {"/2/delayed", "1"}, {"/1/delayed", "1"}}));
    CHECK(stats_come_to(dsn("exchange_type=topic&queue=us&binding_keys[]=us"), {{"/0/delayed", "2"}}));

    CHECK(wait_until(
        [&] {
            peer.publish_numbered("shop", "us", 20);
            for (const Envelope& envelope : transport.get(patience)) {
                transport.ack(envelope);
            }
            const std::string json = cli_ok({"stats", target, "--json"}, {.env = {{"CONSOOMER_MANAGEMENT_URL", url}}});
            return std::stod(json_at(json, "/1/in_per_second")) > 0 &&
                   std::stod(json_at(json, "/1/out_per_second")) > 0;
        },
        2 * patience));
    CHECK_THAT(cli_ok({"stats", target, "--management", url}),
               ContainsSubstring("UNACKED") && ContainsSubstring("OUT/S"));
    transport.ack(held);
}

TEST_CASE_METHOD(ManagedVhost, "without an answer from the API, stats and doctor still give the rest", "[inspection]") {
    const std::string target = dsn("queue=billing");
    cli_ok({"setup", target});
    peer.publish_numbered("shop", "", 2);
    url.insert(url.find("127"), "guest:wr0ng@");

    const ProcessResult stats = cli({"stats", target, "--management", url, "--json"});
    CHECK(stats.status == 1);
    CHECK(json_at(stats.out, "/0/ready") == "2");
    CHECK(json_at(stats.out, "/0/unacked") == "null");
    const ProcessResult report = doctor(target);
    CHECK_THAT(report.out, ContainsSubstring("ok    round trip") && ContainsSubstring("FAIL  management"));
    CHECK_THAT(stats.out + stats.err + report.out, ContainsSubstring("401") && !ContainsSubstring("wr0ng"));
}

TEST_CASE_METHOD(ManagedVhost, "doctor's commands mend bindings and dead-letter routes, whatever the names",
                 "[inspection]") {
    const std::string target = dsn("queues[it%27s%20%24(x)%1B][binding_keys][]=eu&queues[plain][binding_keys][]=us"
                                   "&queues[plain][arguments][x-dead-letter-exchange]=gone");
    const std::string odd = "it's $(x)\x1b";
    cli_ok({"setup", target});
    peer.unbind(odd, "shop", "eu");
    peer.bind(odd, "shop", "old/key %\x1b", {{"a", 1}});
    peer.declare_exchange("dead");
    peer.declare_queue("other");
    peer.bind("other", "dead", "another");
    put("policies", "letters", R"({"pattern":"^it","definition":{"dead-letter-exchange":"dead"}})");

    check_that_advice_mends(target, {"is not bound to exchange shop with the key eu", "is also bound to exchange shop",
                                     "exchange gone, which does not exist", "leads to no queue for the key 'eu'"});
    peer.publish("dead", "eu", {.body = "kept"});
    CHECK(peer.get(odd + ".dead").body == "kept");
}

TEST_CASE_METHOD(ManagedVhost, "doctor's commands mend policies that harm delays or drop messages", "[inspection]") {
    const std::string target = dsn("queue=billing");
    cli_ok({"setup", target, "--delay", "1h"});
    put("policies", "tidy", R"({"pattern":".*","priority":2000,"definition":{"expires":3600000,"max-length":10}})");
    put("operator-policies", "age",
        R"({"pattern":"^(?!amq).","apply-to":"queues","definition":{"message-ttl":60000}})");

    check_that_advice_mends(target,
                            {"policy tidy covers the delay queues", "operator policy age covers the delay queues",
                             "its length limit drops the oldest", "message-ttl drops"});
    CHECK_THAT(broker.api("GET", "policies/" + vhost + "/consoomer-keep-billing"),
               ContainsSubstring("max-length") && ContainsSubstring("reject-publish"));
}

TEST_CASE_METHOD(ManagedVhost, "doctor's commands grant the rights that a worker lacks", "[inspection]") {
    broker.api("PUT", "users/" + vhost, R"({"password":"guest","tags":"management"})");
    put("permissions", vhost, R"({"configure":"","write":"^shop$","read":"^other$"})");
    cli_ok({"setup", dsn("queue=billing")});
    const TempDir folder;
    const std::string target = dsn("queue=billing&password_file=" + folder.write("password", "guest\n"), vhost);
    CHECK_THAT(doctor(target).out,
               ContainsSubstring("rights only to an administrator") && ContainsSubstring("ok    policies"));

    url.insert(url.find("127"), "guest:guest@");
    check_that_advice_mends(target, {"FAIL  rights", "read on billing", "To send, delay and retry"});
    Transport transport{target};
    transport.setup();
    transport.send(delayed_by(10ms, {}));
    transport.send(delayed_by(10ms, {.queue = "billing"}));
    CHECK(transport.ack(transport.get(patience).at(0)));
    CHECK(transport.ack(transport.get(patience).at(0)));
}

TEST_CASE_METHOD(ManagedVhost, "doctor's command ends an alarm", "[inspection]") {
    const std::string target = dsn("queue=billing");
    cli_ok({"setup", target});
    broker.raise_memory_alarm();
    const auto alarm_shows = [&] {
        return broker.api("GET", "nodes").find(R"("mem_alarm":true)") != std::string::npos;
    };
    CHECK(wait_until(alarm_shows));
    const ProcessResult report = doctor(target);
    CHECK_THAT(report.out, ContainsSubstring("FAIL  alarms") && ContainsSubstring("has a memory alarm"));

    CHECK_NOTHROW(follow_advice(report));
    CHECK(wait_until([&] { return !alarm_shows(); }));
    broker.clear_memory_alarm();
}
