#include "dsn_checks.hpp"
#include "support/recording_log.hpp"

#include <chrono>
#include <string>
#include <vector>

using namespace consoomer;
using namespace consoomer::testing;
using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

TEST_CASE("a DSN gives the login, the host, the vhost and the exchange", "[dsn]") {
    const Options options = parse_dsn("amqp-consoomer://app:secret@rabbit.example:5673/shop/orders");
    CHECK(options.connection.user == "app");
    CHECK(options.connection.password == "secret");
    CHECK(options.connection.hosts == std::vector<Host>{{"rabbit.example", 5673}});
    CHECK(options.connection.vhost == "shop");
    CHECK(options.topology.exchange == "orders");
    CHECK_FALSE(options.tls.enabled);
}

TEST_CASE("all spellings of the defaults mean the same", "[dsn]") {
    for (const char* dsn : {"amqp-consoomer:///orders", "amqp-consoomer:////orders", "amqp-consoomer:///%2f/orders",
                            "amqp-consoomer://localhost//orders", "amqp-consoomer://localhost/%2F/orders/",
                            "amqp-consoomer://:5672//orders", "amqp-consoomer://guest@localhost//orders?",
                            "AMQP-Consoomer://guest:guest@localhost:5672/%2f/%6Frders?&&"}) {
        INFO(dsn);
        const Options options = parse_dsn(dsn);
        CHECK(describe(options) == describe(Options{.topology = {.exchange = "orders"}}));
        CHECK(options.connection.password == "guest");
    }
}

TEST_CASE("the user ends at the first colon and the password at the last @", "[dsn]") {
    const auto password_of = [](const std::string& credentials) {
        return parse_dsn("amqp-consoomer://" + credentials + "@h//x").connection.password;
    };
    CHECK(password_of("u:").empty());
    CHECK(password_of("u:a:b@c") == "a:b@c");
    CHECK(password_of("u:a+b c&d=e,f'\"$") == "a+b c&d=e,f'\"$");
    CHECK(password_of("u:%2F%3f%23%2540") == "/?#%40");
    CHECK(parse_dsn("amqp-consoomer://me@example.org:p@h//x").connection.user == "me@example.org");
}

TEST_CASE("the path is split first and decoded once", "[dsn]") {
    const Options options = parse_dsn("amqp-consoomer://h/a%2fb+c/d%252f%40");
    CHECK(options.connection.vhost == "a/b+c");
    CHECK(options.topology.exchange == "d%2f@");
}

TEST_CASE("a DSN can list hosts of every kind", "[dsn]") {
    CHECK(parse_dsn("amqp-consoomer://u:p@rabbit_1:1,10.0.0.2,[::1]:65535,[fe80::1%25eth0]//x").connection.hosts ==
          std::vector<Host>{{"rabbit_1", 1}, {"10.0.0.2", {}}, {"::1", 65535}, {"fe80::1%eth0", {}}});
}

TEST_CASE("TLS comes from the scheme or from ssl, and moves the default port", "[dsn]") {
    RecordingLog log;
    for (const char* dsn : {"amqps-consoomer://h//x", "amqp-consoomer://h//x?ssl=1", "amqps://h//x"}) {
        CHECK(log.lines().empty());
        const Options options = parse_dsn(dsn, {.logger = log.logger()});
        CHECK(options.tls.enabled);
        CHECK(describe(options).at("hosts") == Field{Array{Table{{"host", "h"}, {"port", std::int64_t{5671}}}}});
    }
    CHECK(log.count("warning: the scheme amqps:// is deprecated") == 1);
}

TEST_CASE("a malformed DSN is refused with its cause", "[dsn]") {
    check_refusals(parse_whole, {{"", "empty"},
                                 {"localhost:5672//x", "amqp-consoomer://"},
                                 {"amqp-consumer://h//x", "amqp-consoomer://"},
                                 {"amqp-consoomer:/h//x", "amqp-consoomer://"},
                                 {"amqp://h//x", "parse_symfony_dsn"},
                                 {"amqp-consoomer://h", "exchange is required"},
                                 {"amqp-consoomer://h/?queue=q", "exchange is required"},
                                 {"amqp-consoomer://h/orders", "no exchange"},
                                 {"amqp-consoomer://h/%2f/", "no exchange"},
                                 {"amqp-consoomer://h/a/b/c", "more than two segments"},
                                 {"amqp-consoomer://h/a/b//", "more than two segments"},
                                 {"amqp-consoomer://h//x#y", "%23"},
                                 {"amqp-consoomer://h//x%2", "%25"},
                                 {"amqp-consoomer://u:100%@h//x", "%25"},
                                 {"amqp-consoomer://h//x%00", "NUL"},
                                 {"amqp-consoomer://h:0//x", "port"},
                                 {"amqp-consoomer://h:65536//x", "port"},
                                 {"amqp-consoomer://h://x", "port"},
                                 {"amqp-consoomer://h:-1//x", "port"},
                                 {"amqp-consoomer://a,,b//x", "host"},
                                 {"amqp-consoomer://a, b//x", "bare ','"},
                                 {"amqp-consoomer://::1//x", "brackets"},
                                 {"amqp-consoomer://[::1//x", "IPv6"},
                                 {"amqp-consoomer://[rabbit]//x", "IPv6"},
                                 {"amqp-consoomer://[::1]5672//x", "port"},
                                 {"amqp-consoomer://h//x?queue=" + std::string(65'536, 'q'), "64 KiB"}});
}

TEST_CASE("a password with a raw delimiter is refused, even where the DSN would parse", "[dsn]") {
    Refusals refusals;
    for (const std::string password :
         {"a/b", "12/b", "a?b", "a#b", "12#b", "a@b/c", "12/v/x?queue=q", "a@b/v/x?queue=q"}) {
        refusals.emplace_back("amqp-consoomer://user:" + password + "@h/%2f/x?queue=q", "percent-encode");
    }
    check_refusals(parse_whole, refusals);
}

TEST_CASE("an @ in the query is literal if the DSN can be read in only one way", "[dsn]") {
    const Options options = parse_dsn("amqp-consoomer://u:p@h:1//x?connection_name=worker@web1&queue=a/b");
    CHECK(options.connection.connection_name == "worker@web1");
    CHECK(options.connection.hosts.at(0).name == "h");
}

TEST_CASE("a query cannot redirect or downgrade a connection", "[dsn]") {
    for (const std::string key : {"host", "port", "user", "password", "vhost", "exchange"}) {
        check_refusals(parse_query, {{key + "=1", "'" + key + "' cannot be set"}, {key + "[a]=1", "cannot be set"}});
    }
    check_refusals(parse_whole, {{"amqps-consoomer://h//x?ssl=false", "cannot turn off"},
                                 {"amqps-consoomer://h//x?ssl_verify=0", "allow_insecure_verify"},
                                 {"amqps-consoomer://h//x?ssl_verify=0&allow_insecure_verify=1", "unknown"}});
    CHECK(parse_dsn("amqp-consoomer://h//x", {.tls = {.enabled = true}}).tls.enabled);
    CHECK_FALSE(parse_dsn("amqps-consoomer://h//x?ssl_verify=0", {.tls = {.allow_insecure_verify = true}}).tls.verify);
}

TEST_CASE("white space around a pasted DSN changes nothing", "[dsn]") {
    const std::string dsn = "amqp-consoomer://u:p@h//x?queue=q";
    for (const std::string& pasted :
         {" " + dsn + "\n", "\t" + dsn + "\r\n", "\xEF\xBB\xBF" + dsn + "\r", "\xC2\xA0 " + dsn + " \xE2\x80\x8B"}) {
        CHECK(describe(parse_dsn(pasted)) == describe(parse_dsn(dsn)));
    }
}

TEST_CASE("what a shell, an editor or a config file left in a DSN is named", "[dsn]") {
    const std::string dsn = "amqp-consoomer://u:p@h//x?queue=q";
    check_refusals(parse_whole, {{'"' + dsn + '"', "quotes"},
                                 {dsn + "'\n", "quotes"},
                                 {"\xE2\x80\x9C" + dsn + "\xE2\x80\x9D", "quotes"},
                                 {'`' + dsn + '`', "quotes"},
                                 {'<' + dsn + '>', "angle brackets"},
                                 {"amqp-consoomer://h//x?queue=\"q\"&retry=1", "quotes"},
                                 {"export DSN=" + dsn, "variable's name"},
                                 {"dsn: " + dsn, "variable's name"},
                                 {"$DSN", "${VAR}"},
                                 {"amqp-consoomer://u:${PASSWORD}@h//x", "${VAR}"},
                                 {"amqp-consoomer://h//x?queue=$QUEUE", "$VAR"},
                                 {"%env(MESSENGER_TRANSPORT_DSN)%", "%env("},
                                 {dsn + "&amp;retry=1", "&amp;"},
                                 {dsn + "\\&retry=1", "backslash"},
                                 {dsn + " &retry=1", "white space"},
                                 {dsn + "& retry=1", "white space"},
                                 {dsn + " # production", "comment"},
                                 {dsn + "\n&retry=1", "line break"},
                                 {dsn + "?retry=1", "separate them with '&'"},
                                 {dsn + ";retry=1", "separate them with '&'"},
                                 {"amqp-consoomer://h//x&queue=q", "put a '?'"}});
}

TEST_CASE("keys nest with brackets, raw or encoded", "[dsn]") {
    for (const char* query : {"queue=q&binding_keys[]=a&binding_keys[]=b", "queue=q&binding_keys[0]=a&binding_keys[]=b",
                              "queue=q&binding_keys%5B0%5D=a&binding_keys%5b1%5d=b"}) {
        CHECK(parse_query(query).topology.binding_keys == Strings{"a", "b"});
    }
    CHECK(parse_query("queue=q&binding_keys=a").topology.binding_keys == Strings{"a"});
    CHECK(parse_query("delay[exchange_name]=d").delay.exchange_name == "d");
    CHECK(parse_query("delay.exchange_name=d").delay.exchange_name == "d");
    for (const char* query : {"queues[]=a&queues[]=b.c", "queues[0]=a&queues[1]=b.c", "queues[a]=&queues[b.c]"}) {
        CHECK(parse_query(query).topology.queues == std::vector<QueueOptions>{{.name = "a"}, {.name = "b.c"}});
    }
    CHECK(parse_query("queues[7][binding_keys][]=k").topology.queues.at(0).name == "7");
}

TEST_CASE("#, + and = in a value are literal", "[dsn]") {
    const Options options = parse_query("routing_key=logs.#&queue=a+b=c d");
    CHECK(options.topology.routing_key == "logs.#");
    CHECK(options.topology.queue == "a+b=c d");
}

TEST_CASE("a malformed or unknown key is refused", "[dsn]") {
    check_refusals(parse_query, {{"hartbeat=5", "'hartbeat' is unknown; did you mean 'heartbeat'"},
                                 {"Queue=q", "did you mean 'queue'"},
                                 {"cacert=f", "did you mean 'ssl_cacert'"},
                                 {"prefetch_count=5", "did you mean 'max_unacked_messages'"},
                                 {"queue_name=a", "did you mean 'queue'"},
                                 {"delay[stratgy]=ladder", "did you mean 'delay.strategy'"},
                                 {"queues[a][binding_key][]=k", "did you mean 'binding_keys'"},
                                 {"exchange_bindings[0][targt]=x", "did you mean 'target'"},
                                 {"%1b%0a=1", "'\\x1b\\x0a' is unknown"},
                                 {"retry", "'retry' has no '='"},
                                 {"=1", "pairs of brackets"},
                                 {"queues[a=1", "pairs of brackets"},
                                 {"queues[a]b=1", "pairs of brackets"},
                                 {"queue[]=a", "no brackets"},
                                 {"queues=a,b", "queues[]=name"},
                                 {"queues[]=", "names no queue"},
                                 {"queues[][flags]=2", "names no queue"},
                                 {"queue=a&queue=b", "queues[]=a&queues[]=b"},
                                 {"queue=q&binding_keys=a&binding_keys=b", "put []"},
                                 {"queue=q&binding_keys=a&binding_keys[]=b", "with and without brackets"},
                                 {"queue=q&binding_keys[]=a&binding_keys=b", "with and without brackets"},
                                 {"exchange_bindings[]=other", "[target]"},
                                 {"exchange_arguments[]=1", "argument's name"},
                                 {"exchange_arguments[a][b]=1", "an argument can only be a text"},
                                 {"a[][][][][][][][][][]=1", "too deeply"}});
}

TEST_CASE("settings that may be mistakes but have a clear meaning get a warning", "[dsn]") {
    RecordingLog log;
    const Options options = parse_dsn("amqp-consoomer:///x?heartbeat=5&heartbeat=6&retry=1&retry=1&routing_key=k",
                                      {.logger = log.logger()});
    CHECK(options.connection.heartbeat == 6s);
    CHECK(log.count("'heartbeat' is given more than once") == 1);
    CHECK(log.count("default_publish_routing_key") == 1);
    CHECK(log.lines().size() == 2);
}

TEST_CASE("a DSN is laid over a table of options, and that over the base", "[dsn]") {
    const Options base{.connection = {.hosts = {{"base", 1}}, .user = "u", .password = "p", .heartbeat = 1s},
                       .topology = {.exchange = "x", .queue = "q", .queue_arguments = {{"a", 1}, {"b", 1}}},
                       .consume = {.batch_size = 7}};
    const Table beneath{{"heartbeat", 2},
                        {"timeout", 0.25},
                        {"retry", true},
                        {"batch_size", nullptr},
                        {"delay", Table{{"strategy", "ladder"}}},
                        {"queue_arguments", Table{{"b", "2"}, {"c", 2}}}};
    const Options options = parse_dsn("amqp-consoomer://?heartbeat=3&queue_arguments[c]=3", base, beneath);

    CHECK(options.connection.hosts == base.connection.hosts);
    CHECK(options.connection.password == "p");
    CHECK(options.connection.heartbeat == 3s);
    CHECK(options.connection.read_timeout == 250ms);
    CHECK(options.retry.enabled);
    CHECK(options.consume.batch_size == 7);
    CHECK(options.delay.strategy == DelayStrategy::ladder);
    CHECK(options.topology.queue_arguments == Table{{"a", 1}, {"b", "2"}, {"c", std::int64_t{3}}});
    CHECK_THAT(refusal_of([] { (void)parse_dsn("amqp-consoomer:///x", {}, {{"host", "elsewhere"}}); }),
               ContainsSubstring("'host' cannot be set"));
}
