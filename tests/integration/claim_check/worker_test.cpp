#include "fixture.hpp"

#include <consoomer/sql/sql.hpp>

#include <filesystem>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

using messenger::Context;

/// A worker's queue, with one retry. `failed_dsn` replaces its failure queue.
messenger::Config config_for(const std::string& dsn, const RecordingLog& log, const std::string& failed_dsn = {},
                             messenger::Format format = messenger::Format::plain) {
    messenger::Config config = messenger::Config::from_dsn(dsn);
    config.logger = log.logger();
    config.transports.front().retry_strategy.delays = {20ms};
    if (!failed_dsn.empty()) {
        config.transports.back() = {.name = "failed", .dsn = failed_dsn};
    }
    for (messenger::TransportConfig& transport : config.transports) {
        transport.format = format;
    }
    return config;
}

/// Fails one message until it is parked, and says how often the handler saw that body.
std::size_t fail_until_parked(const messenger::Bus& bus, const std::function<bool(const std::string&)>& is_whole) {
    std::atomic<std::size_t> whole{0};
    messenger::Worker worker{bus};
    worker.on_any([&](const Context& context) {
        whole += is_whole(context.envelope.body()) ? 1U : 0U;
        throw std::runtime_error{"not yet"};
    });
    const RunningWorker running{worker};
    CHECK(wait_until([&] { return worker.metrics().parked == 1; }, 5min));
    return whole;
}

bool handles_one(const messenger::Bus& bus, const std::string& transport,
                 const std::function<bool(const std::string&)>& is_whole) {
    std::atomic<bool> whole{false};
    messenger::Worker worker{bus, {.transports = {transport}}};
    worker.on_any([&](const Context& context) { whole = is_whole(context.envelope.body()); });
    const RunningWorker running{worker};
    return wait_until([&] { return worker.metrics().handled == 1; }, 5min) && whole;
}

/// An App\Scan in PHP's own format.
std::string php_envelope_with(const std::string& text) {
    const std::string name = R"(Symfony\\Component\\Messenger\\Envelope)";
    return R"(O:36:\")" + name + R"(\":2:{s:44:\"\0)" + name + R"(\0stamps\";a:0:{}s:45:\"\0)" + name +
           R"(\0message\";O:8:\"App\\Scan\":1:{s:4:\"text\";s:)" + std::to_string(text.size()) + R"(:\")" + text +
           R"(\";}})";
}

Envelope scan_in(messenger::Format format) {
    const std::string text(500, 'a');
    return format == messenger::Format::php ? Envelope{php_envelope_with(text)}
                                            : Envelope{R"({"text":")" + text + "\"}", {{"type", "App\\Scan"}}};
}

std::size_t memory_figure(const std::string& name) {
    const std::string status = read_file("/proc/self/status");
    return std::stoul(status.substr(status.find(name + ':') + name.size() + 1)) << 10U;
}

} // namespace

void consoomer::testing::prove_large_body(const std::string& store_url) {
    constexpr std::size_t size = std::size_t{200} << 20U;
    const PrivateBroker broker{"max_message_size = 16777216"};
    CHECK_THROWS_AS(Transport{broker.dsn("amq.direct", "confirm_timeout=60&max_body_bytes=0")}.send(
                        Envelope{std::string(std::size_t{17} << 20U, 'x')}),
                    BrokerError);
    const RecordingLog log;
    messenger::Bus bus{
        config_for(broker.dsn("scans", "queue=scans&max_body_bytes=209715200&claim_check=" + store_url), log)};
    const auto is_whole = [period = body_of(std::size_t{257} << 10U)](const std::string& body) {
        bool same = body.size() == size;
        for (std::size_t at = 0; same && at < size; at += period.size()) {
            same = period.starts_with(std::string_view{body}.substr(at, period.size()));
        }
        return same;
    };
    std::ofstream{"/proc/self/clear_refs"} << 5; // the peak starts again
    const std::size_t before = memory_figure("VmRSS");

    bus.send("default", Envelope{body_of(size), {}, {.type = "scan"}});
    CHECK(fail_until_parked(bus, is_whole) == 2);
    {
        Transport failed{bus.describe("failed").amqp.value_or(Options{})};
        const std::vector<Envelope> parked = failed.get(5min);
        REQUIRE(parked.size() == 1);
        bus.send_back(parked.front());
        failed.ack(parked.front());
    }
    CHECK(handles_one(bus, "default", is_whole));

    CHECK(keys_in(*open_blob_store({.url = store_url})).size() == 1);
    const std::size_t growth = memory_figure("VmHWM") - before;
    INFO("the peak was " << (growth >> 20U) << " MiB above the start");
    CHECK(growth < (2 * size) + (size / 8));
}

TEST_CASE("retries and parking move the reference, to a queue or a table") {
    const auto format = GENERATE(messenger::Format::plain, messenger::Format::symfony_json, messenger::Format::php);
    const bool in_table = GENERATE(false, true);
    ClaimedQueue queue;
    const std::string table = "sqlite://" + queue.folder.file("failed.db");
    messenger::Bus bus{config_for(queue.dsn(), queue.log, in_table ? table : "", format), sql::transports()};
    const Envelope scan = scan_in(format);
    const auto is_whole = [&scan](const std::string& got) { return got == scan.body(); };
    const auto take_parked = [&] {
        if (in_table) {
            sql::Transport failed{table};
            const std::vector<Envelope> rows = failed.get(patience);
            REQUIRE(rows.size() == 1);
            failed.ack(rows.front());
            return Envelope{rows.front().body(), rows.front().headers(), rows.front().properties()};
        }
        const PeerMessage parked = queue.peer.get(queue.name + ".failed");
        return Envelope{parked.body, parked.headers, parked.properties};
    };

    bus.send("default", scan);
    CHECK(fail_until_parked(bus, is_whole) == 2);
    const Envelope parked = take_parked();
    CHECK(has_claim_check(parked));
    CHECK(messenger::history_of(parked).type == "App\\Scan");
    CHECK(messenger::history_of(parked).error.value_or(messenger::ErrorDetails{}).message == "not yet");

    bus.send_back(parked);
    CHECK(fail_until_parked(bus, is_whole) == 2);
    CHECK(handles_one(bus, "failed", is_whole));
    CHECK(queue.keys().size() == 1);
}

TEST_CASE("a dead letter shows its history without its body, and is retried as its reference") {
    const auto format = GENERATE(messenger::Format::plain, messenger::Format::symfony_json, messenger::Format::php);
    ClaimedQueue queue;
    messenger::Bus bus{config_for(queue.dsn(), queue.log, {}, format)};
    const Envelope scan = scan_in(format);
    const auto is_whole = [&scan](const std::string& got) { return got == scan.body(); };
    messenger::DeadLetterQueue failed{bus.describe("failed").amqp.value_or(Options{})};
    bus.send("default", scan);

    for (int round = 0; round < 2; ++round) {
        CHECK(fail_until_parked(bus, is_whole) == 2);
        const auto check = [&](const messenger::DeadLetter& letter) {
            CHECK(has_claim_check(letter.envelope));
            CHECK(letter.history.type == "App\\Scan");
            CHECK(letter.history.original_transport == "default");
            CHECK(letter.history.error.value_or(messenger::ErrorDetails{}).message == "not yet");
        };
        CHECK(failed.for_each({}, check).selected == 1);
        REQUIRE(wait_until([&] { return failed.retry({}).removed == 1; }));
    }

    CHECK(handles_one(bus, "default", is_whole));
    CHECK(queue.keys().size() == 1);
}

TEST_CASE("a signed reference that cannot be sent back says that its body is needed") {
    const Headers headers{{claim_key, "claim-1"},
                          {"Body-Sign", "v2:00"},
                          {R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\SentToFailureTransportStamp)",
                           R"([{"originalReceiverName":"default"}])"}};
    CHECK_THROWS_WITH(messenger::with_fresh_count(Envelope{"", headers}), ContainsSubstring("load_body()"));
}

TEST_CASE("a worker waits out the store's outage, and sets aside what is missing") {
    ClaimedQueue queue;
    messenger::Bus bus{config_for(queue.dsn(), queue.log)};
    bus.send("default", Envelope{body_of(500)});
    const std::string lost = queue.keys().front();
    queue.store()->remove(lost, {});
    bus.send("default", Envelope{body_of(600)});
    std::filesystem::rename(queue.directory, queue.directory + ".away");

    std::atomic<std::size_t> bytes{0};
    messenger::Worker worker{bus, {.threads = 3}};
    worker.on_any([&](const Context& context) { bytes += context.envelope.body().size(); });
    const RunningWorker running{worker};
    REQUIRE(wait_until([&] { return queue.log.count("for now") >= 2; }));
    CHECK(worker.metrics().parked + worker.metrics().retried == 0);

    std::filesystem::rename(queue.directory + ".away", queue.directory);
    CHECK(wait_until([&] { return worker.metrics().handled == 1 && worker.metrics().undecodable == 1; }));
    CHECK(bytes == 600);
    const PeerMessage aside = queue.peer.get(queue.name + ".failed.undecodable");
    CHECK(aside.headers.text(claim_key) == lost);
    CHECK(aside.headers.text("X-Consoomer-Undecodable").value_or("").find("is missing") != std::string_view::npos);
}

TEST_CASE("a worker without the store never gives a handler an empty body") {
    ClaimedQueue queue;
    Transport{queue.options()}.send(Envelope{body_of(500)});
    messenger::Worker worker{messenger::Bus{config_for(queue.plain_dsn(), queue.log)}};
    worker.on_any([](const Context& /*context*/) {});
    const RunningWorker running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().undecodable == 1; }));
    CHECK(queue.peer.get(queue.name + ".failed.undecodable").headers.contains(claim_key));
    CHECK(worker.metrics().handled == 0);
}

TEST_CASE("200 MiB pass through a directory with two copies in memory", "[.][large]") {
    const TempDir folder;
    prove_large_body("file://" + folder.path().string());
}
