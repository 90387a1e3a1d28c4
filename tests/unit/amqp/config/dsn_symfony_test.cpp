#include "dsn_checks.hpp"

#include <consoomer/detail/config/effective_options.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

using namespace consoomer;
using namespace consoomer::testing;
using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

namespace {

Options symfony_query(const std::string& query) {
    return parse_symfony_dsn("amqp://localhost/%2f/async?" + query);
}

std::vector<QueueOptions> queues_of(const Options& options) {
    return detail::queues_of(options.topology);
}

} // namespace

TEST_CASE("Symfony's DSN defaults to a fanout and one durable queue named messages", "[dsn]") {
    for (const char* dsn : {"amqp://", "amqp://localhost/", "amqp://guest:guest@localhost:5672/%2f/messages"}) {
        const Options options = parse_symfony_dsn(dsn);
        CHECK(options.connection.vhost == "/");
        CHECK(options.topology.exchange == "messages");
        CHECK(options.topology.exchange_type == "fanout");
        CHECK(options.topology.declare_queues_on_send);
        CHECK(queues_of(options) == std::vector<QueueOptions>{{"messages", {""}, {}, {}, QueueFlags{.durable = true}}});
        CHECK(options.publish.mandatory);
        CHECK_FALSE(detail::send_waits_for_confirm(options.publish));
    }
}

TEST_CASE("Symfony's default queue is named after the path, whatever the exchange is called", "[dsn]") {
    const Options options =
        symfony_query("exchange[name]=bus&exchange[type]=topic&exchange[default_publish_routing_key]=k");
    CHECK(options.topology.exchange == "bus");
    CHECK(options.topology.exchange_type == "topic");
    CHECK(options.publish.default_publish_routing_key == "k");
    CHECK(queues_of(options).at(0).name == "async");
    CHECK(symfony_query("exchange[name]=").topology.exchange == "amq.default");
}

TEST_CASE("Symfony's DSN is decoded as PHP decodes it", "[dsn]") {
    const Options options = parse_symfony_dsn("amqp://u:a+b%40c%@h/v+1/x%2Ey?queues[q+1][binding_keys][any]=a+b%23");
    CHECK(options.connection.password == "a+b@c%");
    CHECK(options.connection.vhost == "v 1");
    CHECK(options.topology.exchange == "x%2Ey");
    CHECK(queues_of(options).at(0).name == "q 1");
    CHECK(queues_of(options).at(0).binding_keys == Strings{"a b#"});
    CHECK(parse_symfony_dsn("amqp://h//shop").connection.vhost == "shop");
    CHECK(queues_of(symfony_query("queues[a]&queues[b]=")).size() == 2);
}

TEST_CASE("Symfony's options override the host, but not the credentials before the @", "[dsn]") {
    const Table yaml{{"host", "yaml"}, {"port", 1}, {"login", "yaml"}, {"password", 1234}, {"vhost", "yaml"}};
    const ConnectionOptions bare = parse_symfony_dsn("amqp://", {}, yaml).connection;
    CHECK(bare.hosts == std::vector<Host>{{"yaml", 1}});
    CHECK(bare.user == "yaml");
    CHECK(bare.password == "1234");

    const ConnectionOptions full = parse_symfony_dsn("amqp://u:p@h:2/v?port=3", {}, yaml).connection;
    CHECK(full.hosts == std::vector<Host>{{"yaml", 3}});
    CHECK(full.vhost == "yaml");
    CHECK(full.user == "u");
    CHECK(full.password == "p");
    CHECK(parse_symfony_dsn("amqp://h:2?host=other").connection.hosts == std::vector<Host>{{"other", 2}});
}

TEST_CASE("Symfony converts six queue arguments to integers, and nothing else", "[dsn]") {
    const Options options =
        symfony_query("queues[q][arguments][x-max-priority]=9&queues[q][arguments][x-message-ttl]=1.5e3"
                      "&queues[q][arguments][x-queue-version]=2&queues[q][arguments][on]=true"
                      "&queues[q][binding_arguments][x-delay]=1&exchange[arguments][x-expires]=1");
    CHECK(queues_of(options).at(0).arguments == Table{{"x-max-priority", std::int64_t{9}},
                                                      {"x-message-ttl", std::int64_t{1500}},
                                                      {"x-queue-version", std::int64_t{2}},
                                                      {"on", "true"}});
    CHECK(queues_of(options).at(0).binding_arguments == Table{{"x-delay", "1"}});
    CHECK(options.topology.exchange_arguments == Table{{"x-expires", "1"}});
}

TEST_CASE("YAML options keep their types, and the query is merged into them", "[dsn]") {
    const Table inbox{{"arguments", Table{{"x-queue-version", 2}, {"x-max-length", "10"}, {"flag", true}}},
                      {"binding_keys", Array{"a", 7}}};
    const Table yaml{{"exchange", Table{{"name", "inbox"}, {"type", "direct"}}},
                     {"queues", Table{{"inbox", inbox}, {"plain", nullptr}}},
                     {"auto_setup", false}};
    const Options options =
        parse_symfony_dsn("amqp://h?exchange[type]=topic&queues[inbox][binding_keys][]=b", {}, yaml);

    CHECK(options.topology.exchange == "inbox");
    CHECK(options.topology.exchange_type == "topic");
    CHECK_FALSE(options.topology.auto_setup);
    const std::vector<QueueOptions> queues = queues_of(options);
    REQUIRE(queues.size() == 2);
    CHECK(queues[0].arguments == Table{{"x-queue-version", 2}, {"x-max-length", std::int64_t{10}}, {"flag", true}});
    CHECK(queues[0].binding_keys == Strings{"b", "7"});
    CHECK(queues[1].name == "plain");
}

TEST_CASE("an empty list of queues makes a Symfony transport that only sends", "[dsn]") {
    CHECK(queues_of(parse_symfony_dsn("amqp://", {}, {{"queues", Array{}}})).empty());
    CHECK(queues_of(parse_symfony_dsn("amqp://", {}, {{"queues", nullptr}})).size() == 1);
}

TEST_CASE("a Symfony flag mask replaces the default of durable for its own exchange or queue", "[dsn]") {
    const Options transient_queue = symfony_query("queues[a][flags]=16&queues[b]");
    CHECK(transient_queue.topology.exchange_flags.durable);
    CHECK(queues_of(transient_queue).at(0).flags == QueueFlags{.auto_delete = true});
    CHECK(queues_of(transient_queue).at(1).flags == QueueFlags{.durable = true});
    CHECK(detail::delay_queue_type_of(transient_queue) == QueueType::quorum);

    const Options transient_exchange = symfony_query("exchange[flags]=0");
    CHECK_FALSE(transient_exchange.topology.durable);
    CHECK_FALSE(transient_exchange.topology.exchange_flags.durable);
    CHECK(queues_of(transient_exchange).at(0).flags == QueueFlags{.durable = true});
}

TEST_CASE("Symfony's TLS options count only with amqps, and keep the guard", "[dsn]") {
    const std::string query = "h?cacert=/ca&cert=/cert&key=/key";
    CHECK(parse_symfony_dsn("amqp://" + query + "&verify=0").tls == TlsOptions{});
    CHECK(parse_symfony_dsn("amqps://" + query + "&sasl_method=1").tls ==
          TlsOptions{true, "/ca", "/cert", "/key", true, false, SaslMethod::external});
    CHECK_THAT(refusal_of([] { (void)parse_symfony_dsn("amqps://h?verify=0"); }),
               ContainsSubstring("allow_insecure_verify"));
}

TEST_CASE("any confirm_timeout turns Symfony's confirms on", "[dsn]") {
    CHECK(detail::send_waits_for_confirm(symfony_query("confirm_timeout=0").publish));
    CHECK(symfony_query("confirm_timeout=0.5").publish.confirm_timeout == Duration{500ms});
    CHECK_FALSE(detail::send_waits_for_confirm(symfony_query("confirm_timeout=").publish));
}

TEST_CASE("only a transport with no queues may send to none, unless it says otherwise", "[dsn]") {
    const Table no_queues{{"queues", Array{}}};
    CHECK_FALSE(parse_symfony_dsn("amqp://localhost", {}, no_queues).publish.mandatory);
    CHECK(parse_symfony_dsn("amqp://localhost?mandatory=1", {}, no_queues).publish.mandatory);
    CHECK_FALSE(symfony_query("mandatory=0").publish.mandatory);
}

TEST_CASE("what only PHP needs is passed over", "[dsn]") {
    CHECK(describe(
              symfony_query("frame_max=4096&channel_max=9&prefetch_count=1&read_timeout=0&delay[exchange_name]=delays"
                            "&delay[queue_name_pattern]=d_%routing_key%&delay[arguments][x-queue-type]=classic")) ==
          describe(symfony_query("")));
}

TEST_CASE("our options work in Symfony's DSN, and our schemes in parse_symfony_dsn", "[dsn]") {
    const Options options = symfony_query("mandatory=1&queue_type=quorum&max_unacked_messages=5&heartbeat=7&retry=1"
                                          "&delay[strategy]=ladder&delay.exchange_name=shared");
    CHECK(options.publish.mandatory);
    CHECK(queues_of(options).at(0).arguments.text("x-queue-type") == "quorum");
    CHECK(options.consume.max_unacked_messages == 5);
    CHECK(options.connection.heartbeat == 7s);
    CHECK(options.retry.enabled);
    CHECK(options.delay.strategy == DelayStrategy::ladder);
    CHECK(options.delay.exchange_name == "shared");
    CHECK(describe(parse_symfony_dsn("amqp-consoomer://localhost//orders?queue=q")) ==
          describe(parse_query("queue=q")));
}

TEST_CASE("an unknown option is given no suggestion that is far from it", "[dsn]") {
    CHECK_THROWS_WITH(symfony_query("colour=1"), "option 'colour' is unknown");
}

TEST_CASE("options for other transports, which Symfony 5 lets pass, change nothing", "[dsn]") {
    CHECK(describe(symfony_query("use_notify=1&check_delayed_interval=60000&lazy=0&connection_timeout=3")) ==
          describe(symfony_query("")));
}

TEST_CASE("a Symfony DSN that is wrong, or that PHP would misread, is refused", "[dsn]") {
    check_refusals(symfony_query, {{"exchang[name]=x", "did you mean 'exchange'"},
                                   {"exchange[typ]=x", "did you mean 'type'"},
                                   {"queues[q][argument][a]=1", "did you mean 'arguments'"},
                                   {"queues[q][arguments][x-max-length]=many", "takes an integer"},
                                   {"queues[q][binding_keys][]=logs.#", "%23"},
                                   {"queues[q][binding_keys]=k", "must be a list"},
                                   {"queues[]=q", "write queues[name]"},
                                   {"exchange[bindings][shop]", "a list of keys"},
                                   {"queues[q][bindings][a][key]=k", "with binding_keys"},
                                   {"port=0", "65535"},
                                   {"password=hun&ter2=x", "parameter 2 of the DSN's query is unknown"}});
}
