#include "dsn_checks.hpp"
#include "support/paths.hpp"

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

using namespace consoomer;
using namespace consoomer::testing;
using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

TEST_CASE("each connection and TLS option sets its field", "[dsn]") {
    const Options options = parse_query("timeout=1.5&connect_timeout=2&rpc_timeout=3&write_timeout=4&heartbeat=5"
                                        "&persistent=1&connection_name=billing&ssl=1&ssl_cacert=/ca&ssl_cert=/cert"
                                        "&ssl_key=/key&sasl_method=EXTERNAL");
    CHECK(options.connection.read_timeout == 1500ms);
    CHECK(options.connection.connect_timeout == 2s);
    CHECK(options.connection.rpc_timeout == 3s);
    CHECK(options.connection.write_timeout == 4s);
    CHECK(options.connection.heartbeat == 5s);
    CHECK(options.connection.persistent);
    CHECK(options.connection.connection_name == "billing");
    CHECK(options.tls == TlsOptions{true, "/ca", "/cert", "/key", true, false, SaslMethod::external});
    CHECK(parse_query("read_timeout=2").connection.read_timeout == 2s);
}

TEST_CASE("each topology option sets its field", "[dsn]") {
    const TopologyOptions topology =
        parse_query("exchange_type=x-random&exchange_arguments[e]=1&durable=0&exchange_flags=34&queue_flags=24&queue=q"
                    "&routing_key=r&binding_keys[]=k&binding_arguments[b]=2&queue_arguments[a]=3&queue_type=classic"
                    "&queues[s][binding_keys][]=l&queues[s][binding_arguments][c]=d&queues[s][arguments][e]=f"
                    "&queues[s][flags]=6&exchange_bindings[0][target]=up&exchange_bindings[0][routing_keys][]=m"
                    "&auto_setup=0&declare_queues_on_send=1&redeclare_on_reconnect=1")
            .topology;
    CHECK(topology.exchange_type == "x-random");
    CHECK(topology.exchange_arguments.integer("e") == 1);
    CHECK_FALSE(topology.durable);
    CHECK(topology.exchange_flags == ExchangeFlags{.durable = true, .internal = true});
    CHECK(topology.queue_flags == QueueFlags{.exclusive = true, .auto_delete = true});
    CHECK(topology.queue == "q");
    CHECK(topology.routing_key == "r");
    CHECK(topology.binding_keys == Strings{"k"});
    CHECK(topology.binding_arguments.integer("b") == 2);
    CHECK(topology.queue_arguments.integer("a") == 3);
    CHECK(topology.queue_type == QueueType::classic);
    CHECK(topology.queues ==
          std::vector<QueueOptions>{
              {"s", {"l"}, {{"c", "d"}}, {{"e", "f"}}, QueueFlags{.durable = true, .passive = true}}});
    CHECK(topology.exchange_bindings == std::vector<ExchangeBinding>{{"up", {"m"}}});
    CHECK_FALSE(topology.auto_setup);
    CHECK(topology.declare_queues_on_send);
    CHECK(topology.redeclare_on_reconnect);
}

TEST_CASE("each consuming, publishing and delay option sets its field", "[dsn]") {
    const Options options =
        parse_query("queue=q&max_unacked_messages=2&batch_size=3&max_body_bytes=0&consumer_arguments[x-priority]=4"
                    "&default_publish_routing_key=k&publisher_confirms=0&confirm_timeout=5&mandatory=0&delivery_mode=1"
                    "&max_unconfirmed=6&delay.exchange_name=d&delay.queue_name_pattern=w{delay}"
                    "&delay.max_tracked_queues=7&delay.queue_type=classic&delay.strategy=ladder"
                    "&delay.symfony_exchange=php");
    CHECK(options.consume.max_unacked_messages == 2);
    CHECK(options.consume.batch_size == 3);
    CHECK(options.consume.max_body_bytes == 0);
    CHECK(options.consume.consumer_arguments.integer("x-priority") == 4);
    CHECK(options.publish.default_publish_routing_key == "k");
    CHECK(options.publish.publisher_confirms == false);
    CHECK(options.publish.confirm_timeout == Duration{5s});
    CHECK_FALSE(options.publish.mandatory);
    CHECK(options.publish.delivery_mode == DeliveryMode::transient);
    CHECK(options.publish.max_unconfirmed == 6);
    CHECK(options.delay.exchange_name == "d");
    CHECK(options.delay.queue_name_pattern == "w{delay}");
    CHECK(options.delay.max_tracked_queues == 7);
    CHECK(options.delay.queue_type == QueueType::classic);
    CHECK(options.delay.strategy == DelayStrategy::ladder);
    CHECK(options.delay.symfony_exchange == "php");
}

TEST_CASE("each retry option sets its field, the delays in microseconds", "[dsn]") {
    const RetryOptions retry =
        parse_query("retry=1&retry_count=2&retry_delay=3000&retry_max_delay=4e6&retry_backoff=1&retry_jitter=0"
                    "&retry_circuit_breaker=1&retry_circuit_breaker_threshold=5&retry_circuit_breaker_timeout=6"
                    "&retry_circuit_breaker_success_threshold=7")
            .retry;
    CHECK(retry.enabled);
    CHECK(retry.count == 2);
    CHECK(retry.delay == 3ms);
    CHECK(retry.max_delay == 4s);
    CHECK(retry.backoff);
    CHECK_FALSE(retry.jitter);
    CHECK(retry.circuit_breaker.enabled);
    CHECK(retry.circuit_breaker.threshold == 5);
    CHECK(retry.circuit_breaker.timeout == 6s);
    CHECK(retry.circuit_breaker.success_threshold == 7);
}

TEST_CASE("an option's type decides how its value is read", "[dsn]") {
    for (const std::string yes : {"1", "true", "TRUE", "Yes", "on"}) {
        CHECK(parse_query("retry=" + yes).retry.enabled);
    }
    for (const std::string no : {"0", "false", "False", "NO", "off"}) {
        CHECK_FALSE(parse_query("durable=" + no).topology.durable);
    }
    CHECK(parse_query("queue=007").topology.queue == "007");
    CHECK(parse_query("batch_size=1e3").consume.batch_size == 1000);
    CHECK(parse_query("timeout=.5").connection.read_timeout == 500ms);
    CHECK(parse_query("timeout=2.5E-1").connection.read_timeout == 250ms);
    CHECK(parse_query("timeout=1e+1").connection.read_timeout == 10s);
    CHECK(parse_query("timeout=0").connection.read_timeout == 0s);
    CHECK(parse_query("rpc_timeout=1e-9").connection.rpc_timeout == 1us);
}

TEST_CASE("a value of the wrong type is refused, naming the option", "[dsn]") {
    for (const std::string value : {"", "5s", "0,5", "-1", "nan", "inf", "1e99", "0x10"}) {
        check_refusals(parse_query, {{"timeout=" + value, "'timeout' takes a number of seconds"},
                                     {"batch_size=" + value, "'batch_size' takes a whole number"},
                                     {"retry_delay=" + value, "microseconds"},
                                     {"retry=" + value, "'retry' takes a boolean"}});
    }
    check_refusals(parse_query, {{"batch_size=1.5", "whole number"},
                                 {"batch_size=18446744073709551616", "whole number"},
                                 {"heartbeat=0.5", "whole number of seconds"},
                                 {"heartbeat=65536", "65535"},
                                 {"delivery_mode=3", "1 for transient"},
                                 {"queue=q&queue_type=lazy", "classic, quorum, stream"},
                                 {"exchange_flags=8", "internal 32"},
                                 {"queue=q&queue_flags=32", "exclusive 8"}});
}

TEST_CASE("arguments become integers and booleans only if they are plainly that", "[dsn]") {
    const auto argument = [](const std::string& value, const std::string& name = "a") {
        return parse_query("exchange_arguments[" + name + "]=" + value).topology.exchange_arguments.at(name);
    };
    CHECK(argument("-5") == Field{std::int64_t{-5}});
    CHECK(argument("9223372036854775807") == Field{std::numeric_limits<std::int64_t>::max()});
    CHECK(argument("true") == Field{true});
    CHECK(argument("false") == Field{false});
    for (const std::string text : {"", "007", "1.5", "1e3", "+1", "yes", "9223372036854775808"}) {
        CHECK(argument(text) == Field{text});
    }
    CHECK(argument("404", "x-dead-letter-routing-key") == Field{"404"});
}

TEST_CASE("stream_offset takes a position, an offset, a time or an age", "[dsn]") {
    const auto parse = [](const std::string& text) {
        return parse_query("queue=q&queue_type=stream&stream_offset=" + text);
    };
    const std::vector<std::pair<std::string, StreamOffset>> cases{
        {"first", StreamPosition::first},
        {"last", StreamPosition::last},
        {"NEXT", StreamPosition::next},
        {"0", std::uint64_t{0}},
        {"5000", std::uint64_t{5000}},
        {"90s", 90s},
        {"15m", 900s},
        {"1h", 3600s},
        {"7D", 604'800s},
        {"2001-09-09T01:46:40Z", Timestamp{1'000'000'000}},
        {"2001-09-09t03:46:40.9+02:00", Timestamp{1'000'000'000}},
        {"2001-09-08T20:16:40-05:30", Timestamp{1'000'000'000}}};
    for (const auto& [text, offset] : cases) {
        CHECK(parse(text).consume.stream_offset == offset);
    }
    for (const char* text :
         {"", "-1", "1.5h", "0s", "newest", "9223372036854775808", "2001-09-09", "2001-09-09T01:46:40",
          "2001-02-29T00:00:00Z", "2001-09-09T24:00:00Z", "1969-12-31T23:59:59Z"}) {
        check_refusals(parse, {{text, "'stream_offset'"}});
    }
}

TEST_CASE("options that cannot work together are refused", "[dsn]") {
    const std::string too_long(256, 'n');
    check_refusals(parse_query,
                   {{"batch_size=0", "'batch_size' must be at least 1"},
                    {"retry_count=0", "'retry_count' must be at least 1"},
                    {"max_unacked_messages=0", "at least 1"},
                    {"queue=q&max_unacked_messages=65536", "65535 for each queue"},
                    {"queue=" + too_long, "'queue' is longer"},
                    {"queue=q&routing_key=" + too_long, "'routing_key' is longer"},
                    {"queues[q][binding_keys][]=" + too_long, "'queues[q][binding_keys]' is longer"},
                    {"default_publish_routing_key=" + too_long, "255 bytes"},
                    {"exchange_arguments[" + too_long + "]=1", "255 bytes"},
                    {"queue=%ff", "UTF-8"},
                    {"queue=q&binding_keys[]=%ff", "UTF-8"},
                    {"queue=a%0Ab", "line break"},
                    {"exchange_type=drect", "direct, fanout"},
                    {"ssl_cacert=/ca", "without TLS"},
                    {"ssl=1&ssl_cert=/cert", "needs ssl_key"},
                    {"ssl=1&ssl_key=/key", "needs ssl_cert"},
                    {"ssl=1&sasl_method=external", "client certificate"},
                    {"queue=q&queue_type=quorum&durable=0", "must be durable"},
                    {"queue=q&queue_type=stream&queue_flags=8", "exclusive"},
                    {"queues[q][arguments][x-queue-type]=quorum&queues[q][flags]=16", "auto-delete"},
                    {"queue=q&queue_type=quorum&queue_arguments[x-max-priority]=9", "refuses x-max-priority"},
                    {"queue=q&queue_type=quorum&queue_arguments[x-queue-type]=classic", "contradicts"},
                    {"queue=q&queue_arguments[x-queue-type]=1", "names no type"},
                    {"queue=q&queue_type=quorum&stream_offset=first", "only for streams"},
                    {"queue=q&queue_type=stream&stream_offset=1&consumer_arguments[x-stream-offset]=2", "also given"},
                    {"queues[]=a&queues[]=a", "given twice"},
                    {"binding_keys[]=k", "without a queue"},
                    {"queue_arguments[x-max-length]=1", "without a queue"},
                    {"queue_type=quorum", "without a queue"},
                    {"partitions=2", "name it with the option queue"},
                    {"queue=q&partitions=0", "at least 1"},
                    {"queue=q&partitions=257", "256"},
                    {"queue=q&partitions=2&queue_type=stream", "cannot be used with a stream"},
                    {"exchange_bindings[0][routing_keys][]=k", "[target]"},
                    {"exchange_bindings[0][target]=amq.default", "never bound"},
                    {"delay.queue_type=stream", "classic or quorum"},
                    {"delay.exchange_name=orders", "must differ"},
                    {"delay.exchange_name=d&delay.symfony_exchange=d", "Symfony's delay exchange"},
                    {"delay.exchange_name=amq.headers", "reserves"},
                    {"delay.queue_name_pattern=wait_{queue}", "must hold {delay}"},
                    {"delay.queue_name_pattern={delay}_{key}", "unknown placeholder"}});
    check_refusals(parse_whole,
                   {{"amqp-consoomer:///amq.default?queue=q&binding_keys[]=k", "never declared or bound"}});
}

TEST_CASE("options at their limits are accepted", "[dsn]") {
    for (const std::string& query :
         Strings{"queue=" + std::string(255, 'n'), "queues[]=a&queues[]=b&max_unacked_messages=131070",
                 "heartbeat=65535", "queue=q&queue_type=quorum&durable=0&queue_flags=2",
                 "queue_type=quorum&queues[a]=&queues[b][arguments][x-queue-type]=stream&stream_offset=first"}) {
        CHECK(refusal_of([&] { (void)parse_query(query); }).empty());
    }
}

TEST_CASE("validate refuses what only code can get wrong", "[dsn]") {
    const auto check = [](const std::string& part, const std::function<void(Options&)>& change) {
        Options options{.topology = {.exchange = "orders", .queue = "billing"}};
        validate(options);
        change(options);
        CHECK_THAT(refusal_of([&] { validate(options); }), ContainsSubstring(part));
    };
    check("exchange is required", [](Options& o) { o.topology.exchange.clear(); });
    check("at least one host", [](Options& o) { o.connection.hosts.clear(); });
    check("no scheme, brackets or port", [](Options& o) { o.connection.hosts = {{"rabbit:5672"}}; });
    check("'port'", [](Options& o) { o.connection.hosts = {{"rabbit", 0}}; });
    check("'vhost'", [](Options& o) { o.connection.vhost.clear(); });
    check("'password' must not hold a NUL", [](Options& o) { o.connection.password += '\0'; });
    check("'heartbeat'", [](Options& o) { o.connection.heartbeat = 65'536s; });
    check("'heartbeat'", [](Options& o) { o.connection.heartbeat = -1s; });
    check("'confirm_timeout' must not be negative", [](Options& o) { o.publish.confirm_timeout = -1s; });
    check("'delivery_mode'", [](Options& o) { o.publish.delivery_mode = DeliveryMode{}; });
    check("'queues' must not have an empty name", [](Options& o) { o.topology.queues.resize(1); });
    check("NaN", [](Options& o) { o.topology.queue_arguments.set("a", std::numeric_limits<float>::quiet_NaN()); });
    check("an argument can only be a text", [](Options& o) { o.consume.consumer_arguments.set("a", Array{}); });
    check("given twice", [](Options& o) { o.topology.binding_arguments = {{"a", 1}, {"a", 2}}; });
    check("one AMQP frame", [](Options& o) {
        o.topology.queue_arguments.set("a", std::string(40'000, 'a'));
        o.topology.queues = {{.name = "q", .arguments = {{"b", std::string(40'000, 'b')}}}};
    });
}

TEST_CASE("describe gives the options in effect, in the DSN's units", "[dsn]") {
    const Table table = describe(parse_dsn("amqp-consoomer://app:secret@a,b:1/shop/orders?queue=q&routing_key=k"));
    const auto host = [](const char* name, std::int64_t port) { return Field{Table{{"host", name}, {"port", port}}}; };
    CHECK(table.at("hosts") == Field{Array{host("a", 5672), host("b", 1)}});
    CHECK(table.text("user") == "app");
    CHECK(table.text("vhost") == "shop");
    CHECK(table.text("exchange") == "orders");
    CHECK_FALSE(table.contains("password"));
    CHECK(table.at("timeout") == Field{0.1});
    CHECK(table.at("confirm_timeout") == Field{30.0});
    CHECK(table.at("publisher_confirms") == Field{false});
    CHECK(table.at("binding_keys") == Field{Array{"k"}});
    CHECK(table.at("queue_type") == Field{});
    CHECK(table.integer("retry_delay") == 100'000);
    CHECK(table.text("stream_offset") == "next");
    CHECK(table.text("delay.exchange_name") == "orders.delay");
    CHECK(table.text("delay.queue_type") == "quorum");
    CHECK(describe(parse_query("confirm_timeout=5")).at("publisher_confirms") == Field{true});
    CHECK(describe(parse_query("confirm_timeout=0")).at("publisher_confirms") == Field{false});
}

TEST_CASE("Options print as a DSN without the password and the defaults", "[dsn]") {
    std::ostringstream out;
    out << parse_dsn("amqps-consoomer://app:secret@a,[::1]:1//orders?heartbeat=60&queues[]=q&timeout=0.5");
    CHECK(out.str() == "amqps-consoomer://app:***@a,[::1]:1/%2F/orders?timeout=0.5&queues[q]=");
}

TEST_CASE("the manual lists every option", "[dsn]") {
    const std::string manual = read_file(source_path("docs/options.md"));
    for (const TableEntry& option : describe(parse_query(""))) {
        INFO(option.name);
        CHECK((manual.find('`' + option.name + '`') != std::string::npos ||
               manual.find('`' + option.name + '[') != std::string::npos));
    }
}
