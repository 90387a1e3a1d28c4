#include "fixtures.hpp"
#include "support/private_vhost.hpp"

using namespace consoomer;
using namespace consoomer::testing;

TEST_CASE("after an administrator's setup, users with the documented rights can delay, work and run doctor") {
    PrivateVhost vhost;
    const std::string delayer = vhost.add_user_for({"Send with a delay"});
    const std::string reader = vhost.add_user_for({"Receive, count or purge"});
    const std::string doctor = vhost.add_user_for({"Declare the topology", "The round trip of `doctor`"});
    const std::string worker = vhost.add_user_for({"Run a worker"});
    vhost.create();
    const auto as = [&](const std::string& user) {
        return vhost.dsn(user, "orders", "auto_setup=0&confirm_timeout=30&queue=billing&routing_key=eu");
    };
    cli_ok({"setup", as("guest"), "--delay", "10ms", "--delay", "20ms", "--routing-key", "eu"});
    cli_ok({"send", as(delayer), "later", "--delay", "20ms", "--routing-key", "eu"});
    CHECK(cli_ok({"consume", as(reader), "--count", "1"}) == "later\n");
    const ProcessResult unplanned = cli({"send", as(delayer), "later", "--delay", "30ms", "--routing-key", "eu"});
    CHECK(unplanned.status == 1);
    CHECK_THAT(unplanned.err, ContainsSubstring("--delay"));

    CHECK_THAT(cli_ok({"doctor", as(reader)}), ContainsSubstring("may not compare the settings of queue billing") &&
                                                   ContainsSubstring("warn  round trip"));
    CHECK_THAT(cli_ok({"doctor", as(doctor)}), !ContainsSubstring("Not tried"));

    const TempDir folder;
    const auto config_for = [&](const std::string& user) {
        return folder.write(user + ".yaml", "framework: {messenger: {transports: {async: {dsn: '" + as(user) +
                                                "', serializer: messenger.transport.symfony_serializer, "
                                                "retry_strategy: {max_retries: 1, delay: 10}}}}}");
    };
    cli_ok({"setup", "-c", config_for("guest")});
    cli_ok({"send", as("guest"), "{}", "--routing-key", "eu", "-H", "type=Job"});
    const std::string attempts = folder.file("attempts");
    const Process working{cli_words(
        {"work", "async", "-c", config_for(worker), "--", "sh", "-c", R"(echo attempt >>"$0"; exit 1)", attempts})};
    CHECK(wait_until([&] { return std::filesystem::exists(attempts) && read_file(attempts) == "attempt\nattempt\n"; }));
}

TEST_CASE("doctor fails a queue that dead-letters to nowhere") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string dead = peer.temporary_name();
    const std::string route = GENERATE("", "&queue_arguments[x-dead-letter-routing-key]=");
    const std::string dsn =
        shared_broker().dsn(name, "queue=" + name + "&queue_arguments[x-dead-letter-exchange]=" + route + dead);
    cli_ok({"setup", dsn});
    const ProcessResult result = cli({"doctor", dsn});
    CHECK(result.status == 1);
    CHECK_THAT(result.out, ContainsSubstring(dead + ", which does not exist"));
    peer.declare_exchange(dead);
    peer.declare_queue(dead);
    cli_ok({"doctor", dsn});
}

TEST_CASE("consume says when it creates a queue, and only then") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const Words command{"consume", shared_broker().dsn(name, "queue=" + name), "--idle-timeout", "1ms"};
    CHECK_THAT(cli(command).err, ContainsSubstring("creating queue " + name));
    CHECK(cli(command).err.empty());
}

TEST_CASE("NAME.suspect covers the suspects of every queue that has some") {
    Peer peer;
    const std::string first = peer.temporary_name();
    const std::string second = peer.temporary_name();
    const TempDir folder;
    const std::string dsn = shared_broker().dsn(first, "queues[]=" + first + "&queues[]=" + second);
    const std::string config =
        folder.write("messenger.yaml", "framework: {messenger: {transports: {async: '" + dsn + "'}}}");
    peer.declare_queue(second + ".suspect");
    peer.publish("", second + ".suspect", {.body = "x"});
    CHECK_THAT(cli_ok({"stats", "async.suspect", "-c", config, "--json"}), ContainsSubstring(second + ".suspect"));
    CHECK(cli_ok({"consume", "async.suspect", "-c", config, "--count", "1"}) == "x\n");
    peer.delete_queue(second + ".suspect");
}
