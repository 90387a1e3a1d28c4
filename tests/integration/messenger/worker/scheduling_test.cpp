#include "support/peer.hpp"
#include "support/postgres.hpp"
#include "support/relay.hpp"
#include "unit/messenger/scheduling/ordered_pings.hpp"

#include <consoomer/sql/sql.hpp>

#include <atomic>
#include <span>
#include <thread>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// The transport "async" on that DSN, with its failures in memory.
struct OnServer : Rig {
    explicit OnServer(const std::string& dsn, const RetryStrategy& strategy = retries(0))
        : Rig{{.transports = {{.name = "async", .dsn = dsn, .retry_strategy = strategy, .format = Format::plain},
                              {.name = "failed", .dsn = "in-memory://", .format = Format::plain}},
               .failure_transport = "failed"},
              sql::transports()} {
        bus.setup("async");
    }

    void send_pings(int count, int keys = 1) {
        for (int id = 0; id < count; ++id) {
            bus.dispatch(Ping{id, std::to_string(id % keys)});
        }
    }
};

/// A fresh queue of the named kind.
class FreshQueue {
public:
    explicit FreshQueue(const std::string& kind, const std::string& amqp_options = {}) {
        if (kind == "sqlite") {
            dsn = "sqlite:///" + folder_.file("queue.db");
        } else if (kind == "postgres") {
            dsn = postgres_dsn();
        } else {
            query = "queue=" + name + "&queue_arguments[x-queue-type]=" + kind + amqp_options;
            dsn = shared_broker().dsn(name, query);
        }
    }

    Peer peer;
    std::string name = peer.temporary_name();
    std::string query;
    std::string dsn;

private:
    TempDir folder_;
};

/// A handler that fails at random, and notes any breach of order. Each key's ids rise by `keys`. Thread-safe.
class OrderWitness {
public:
    static constexpr int keys = 100;
    static constexpr int messages = 1000;

    void handle(const Ping& ping) {
        std::unique_lock lock{mutex_};
        const bool overlaps = !busy_.insert(ping.text).second;
        const bool overtakes = ping.id >= keys && !done_.contains(ping.id - keys);
        if (overlaps || overtakes) {
            breaches_.push_back(ping.id);
        }
        const bool fails = random_.chance(0.2);
        lock.unlock();
        std::this_thread::sleep_for(1ms); // the work, which gives an overlap its chance
        lock.lock();
        busy_.erase(ping.text);
        if (fails) {
            throw std::runtime_error{"no luck"};
        }
        done_.insert(ping.id);
    }

    [[nodiscard]] std::size_t done() const {
        const std::lock_guard lock{mutex_};
        return done_.size();
    }
    [[nodiscard]] std::vector<int> breaches() const {
        const std::lock_guard lock{mutex_};
        return breaches_;
    }

private:
    mutable std::mutex mutex_;
    Random random_;
    std::set<std::string> busy_;
    std::set<int> done_;
    std::vector<int> breaches_;
};

/// Calls `fault` a third of the way through, while handlers run and others wait.
void check_order_through(const std::string& dsn, const std::function<void()>& fault) {
    OnServer rig{dsn, {.max_retries = 1000, .delay = 5ms, .multiplier = 1}};
    rig.send_pings(OrderWitness::messages, OrderWitness::keys);
    OrderWitness witness;
    std::atomic<bool> fault_is_over{false};
    Worker worker{rig.bus, {.threads = 8, .order_by = text_of_ping}};
    worker.on<Ping>([&](const Ping& ping) {
        if (witness.done() > OrderWitness::messages / 3) {
            static_cast<void>(wait_until([&] { return fault_is_over.load(); }, 4 * patience));
        }
        witness.handle(ping);
    });
    Running running{worker};
    CHECK(wait_until([&] { return witness.done() > OrderWitness::messages / 3; }));
    fault();
    fault_is_over = true;
    CHECK(wait_until([&] { return witness.done() == OrderWitness::messages; }));
    running.stop();
    CHECK(witness.breaches() == std::vector<int>{});
    CHECK(worker.metrics().retried > 0);
    CHECK(worker.metrics().parked == 0);
    CHECK(worker.metrics().in_flight == 0);
}

} // namespace

TEST_CASE("100 keys stay in order on 8 threads, through failures and a broker's restart", "[restart]") {
    const PrivateBroker broker;
    check_order_through(broker.dsn("orders", "queue=orders"), [&] { broker.restart(); });
}

TEST_CASE("100 keys stay in order on 8 threads, through failures and a database's restart", "[restart][postgres]") {
    const PrivatePostgres postgres;
    check_order_through(postgres.url(), [&] { postgres.restart(); });
}

TEST_CASE("100 keys stay in order on a quorum queue, through failures and a lost connection") {
    const FreshQueue queue{"quorum", "&queue_arguments[x-single-active-consumer]=true"};
    Relay relay{shared_broker().port()};
    check_order_through(relay.dsn(queue.name, queue.query), [&] { relay.cut(); });
}

TEST_CASE("what waits in a worker does not begin once its channel is lost") {
    const FreshQueue queue{"classic"};
    Relay relay{shared_broker().port()};
    OnServer rig{relay.dsn(queue.name, queue.query)};
    rig.send_pings(5);
    PingRecord record;
    std::atomic<bool> go{false};
    Worker worker{rig.bus, {.threads = 2, .order_by = text_of_ping}};
    worker.on<Ping>([&](const Ping& ping) {
        record.add(ping);
        static_cast<void>(wait_until([&] { return go.load(); }));
    });
    const Running running{worker};
    REQUIRE(wait_until([&] { return record.ids().size() == 1 && worker.metrics().waiting == 4; }));
    relay.refuse();
    relay.cut();
    REQUIRE(wait_until([&] { return worker.metrics().transports.at("async").unacked == 0; }));
    go = true;
    REQUIRE(wait_until([&] { return worker.metrics().in_flight == 0; }));
    CHECK(record.ids() == std::vector{0});
    relay.resume();
    CHECK(wait_until([&] { return record.ids() == std::vector{0, 0, 1, 2, 3, 4}; }));
}

TEST_CASE("a stop or a pause hands a single active consumer's queue over in order, with what waited in the worker") {
    const bool pauses = GENERATE(false, true);
    FreshQueue queue{GENERATE("classic", "quorum"), "&queue_arguments[x-single-active-consumer]=true"};
    CAPTURE(pauses, queue.query);
    OnServer rig{queue.dsn};
    const OnServer other{queue.dsn};
    constexpr int count = 300;
    rig.send_pings(count);
    PingRecord record;
    std::atomic<bool> go{false};
    Worker active{rig.bus, {.threads = 2, .order_by = text_of_ping}};
    active.on<Ping>([&](const Ping& ping) {
        static_cast<void>(wait_until([&] { return go.load(); }));
        record.add(ping);
    });
    Worker standby{other.bus};
    standby.on<Ping>([&](const Ping& ping) { record.add(ping); });
    const Running first{active};
    REQUIRE(wait_until([&] { return active.metrics().waiting == 255; }));
    const Running second{standby};
    REQUIRE(wait_until([&] { return standby.health().connected; }));
    pauses ? active.pause("async") : active.stop();
    CHECK(holds_for([&] { return record.ids().empty(); }, 200ms));
    go = true;
    REQUIRE(wait_until([&] { return standby.metrics().handled == count - 1; }));
    CHECK(record.ids() == ids_between(0, count));
}

TEST_CASE("a partitioned transport is ordered by routing key") {
    Peer peer;
    const std::string name = peer.temporary_name();
    OnServer rig{shared_broker().dsn(name, "exchange_type=fanout&partitions=2&queue=" + name), retries(1, 20ms)};
    for (int id = 0; id < 20; ++id) {
        rig.bus.dispatch(Ping{id}, AmqpStamp{.routing_key = "account"});
    }
    PingRecord record;
    Worker worker{rig.bus, {.threads = 4}};
    worker.on<Ping>([&](const Ping& ping, const Context& context) {
        ping.id % 5 == 0 && context.retry_count == 0 ? always_fail(ping) : record.add(ping);
    });
    Running running{worker};
    CHECK(wait_until([&] { return worker.metrics().handled == 20; }));
    running.stop();
    CHECK(record.ids() == ids_between(0, 20));
    peer.delete_queue(name + ".0");
    peer.delete_queue(name + ".1");
    peer.delete_exchange(name + ".partitions");
}

TEST_CASE("a hung handler shows in the health, its message fails, and the worker goes on") {
    const FreshQueue queue{GENERATE("classic", POSTGRES_AND("postgres", "sqlite"))};
    OnServer rig{queue.dsn};
    rig.send_pings(1);
    std::atomic<bool> go{false};
    Worker worker{rig.bus};
    worker.on<Ping>([&](const Ping&) { static_cast<void>(wait_until([&] { return go.load(); })); }, {.timeout = 50ms});
    worker.on_any([](const Context&) {});
    Running running{worker};
    rig.bus.send("async", Envelope{"anything"});
    CHECK(wait_until([&] { return worker.metrics().handled == 1 && worker.metrics().parked == 1; }));
    CHECK(worker.health().stuck_handlers == 1);
    go = true;
    CHECK(wait_until([&] { return worker.health().stuck_handlers == 0; }));
    running.stop();
    CHECK(worker.metrics().handled == 1);
    CHECK(worker.metrics().transports.at("async").acked == 2);
}

TEST_CASE("a limited type does not hold up another, and waits its turn") {
    const FreshQueue queue{GENERATE("classic", POSTGRES_AND("postgres", "sqlite"))};
    OnServer rig{queue.dsn};
    rig.send_pings(30);
    for (int count = 0; count < 3; ++count) {
        rig.bus.send("async", Envelope{"anything"});
    }
    Worker worker{rig.bus};
    worker.on<Ping>([](const Ping&) {}, {.rate = {2, 1h}});
    worker.on_any([](const Context&) {}, {.rate = {1, 100ms}});
    const auto start = Clock::now();
    Running running{worker};
    CHECK(wait_until([&] { return worker.metrics().handled == 5; }));
    CHECK(Clock::now() - start >= 200ms);
    running.stop();
    CHECK(worker.metrics().given_back == 28);

    PingRecord record;
    Worker next{rig.bus, {.message_limit = 28}};
    next.on<Ping>([&](const Ping& ping) { record.add(ping); });
    Running{next}.wait();
    CHECK(record.ids() == ids_between(2, 30));
}

TEST_CASE("the prefetch grows to fill batches") {
    const FreshQueue queue{GENERATE("classic", POSTGRES_AND("postgres", "sqlite"))};
    OnServer rig{queue.dsn};
    rig.send_pings(300);
    Worker worker{rig.bus};
    worker.on_batch<Ping>([](std::span<const Ping>) {}, {.size = 300, .linger = 1h});
    const Running running{worker};
    CHECK(wait_until([&] { return worker.metrics().handled == 300; }));
    CHECK(worker.metrics().handler_time.count == 1);
}

TEST_CASE("a paused worker gives its prefetch back, and goes on when it is resumed") {
    const bool ordered = GENERATE(false, true);
    const FreshQueue queue{GENERATE("classic", POSTGRES_AND("postgres", "sqlite"))};
    CAPTURE(ordered, queue.dsn);
    OnServer rig{queue.dsn};
    rig.send_pings(10);
    PingRecord record;
    WorkerOptions options;
    if (ordered) {
        options.order_by = text_of_ping;
    }
    Worker worker{rig.bus, options};
    worker.on<Ping>([&](const Ping& ping) {
        record.add(ping);
        ping.id == 0 ? worker.pause("async") : void();
    });
    const Running running{worker};
    REQUIRE(wait_until([&] {
        const WorkerMetrics metrics = worker.metrics();
        return metrics.handled == 1 && metrics.transports.at("async").unacked == 0;
    }));
    CHECK(worker.health().connected);

    Worker other{rig.bus, {.message_limit = 9}};
    other.on<Ping>([](const Ping&) {});
    Running{other}.wait();
    rig.bus.dispatch(Ping{10});
    CHECK(holds_for([&] { return record.ids().size() == 1; }, 100ms));
    worker.resume("async");
    CHECK(wait_until([&] { return record.ids() == std::vector{0, 10}; }));
}

TEST_CASE("a deferred message comes back with its retries unused") {
    const FreshQueue queue{GENERATE(POSTGRES_AND("postgres", "classic"))};
    OnServer rig{queue.dsn};
    rig.send_pings(1);
    std::atomic<int> calls{0};
    std::atomic<std::size_t> retry_count{1};
    Worker worker{rig.bus, {.message_limit = 2}};
    worker.on<Ping>([&](const Ping&, const Context& context) {
        retry_count = context.retry_count;
        if (++calls == 1) {
            throw Defer{50ms};
        }
    });
    Running{worker}.wait();
    CHECK(retry_count == 0);
    CHECK(worker.metrics().deferred == 1);
    CHECK(worker.metrics().handled == 1);
}

TEST_CASE("a retry that its own full queue refuses is parked, and the worker goes on") {
    const FreshQueue queue{
        "classic",
        "&max_unacked_messages=1&queue_arguments[x-max-length]=1&queue_arguments[x-overflow]=reject-publish"};
    OnServer rig{queue.dsn, retries(1, 0ms)};
    rig.send_pings(1);
    Worker worker{rig.bus};
    worker.on<Ping>([&](const Ping& ping) {
        if (ping.id == 0) {
            rig.bus.dispatch(Ping{1});
            always_fail(ping);
        }
    });
    const Running running{worker};
    CHECK(wait_until([&] { return worker.metrics().parked == 1 && worker.metrics().handled == 1; }));
    CHECK(rig.log.count("classic delay queues") == 0);
}

TEST_CASE("a held message whose channel is lost is parked once, by its redelivery") {
    const FreshQueue queue{"classic"};
    Relay relay{shared_broker().port()};
    OnServer rig{relay.dsn(queue.name, queue.query)};
    rig.send_pings(1);
    rig.bus.in_memory("failed").set_down(true);
    Worker worker{rig.bus};
    worker.on<Ping>(always_fail);
    Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().held == 1; }));
    relay.cut();
    REQUIRE(wait_until([&] { return worker.metrics().handler_time.count == 2; }));
    rig.bus.in_memory("failed").set_down(false);
    CHECK(wait_until([&] { return worker.metrics().in_flight == 0; }));
    running.stop();
    CHECK(rig.waiting("failed").size() == 1);
    CHECK(worker.metrics().given_back == 1);
}

TEST_CASE("a worker warns as it starts if the broker could drop its retries") {
    const FreshQueue queue{"classic", "&delay.queue_type=classic&queue_arguments[x-overflow]=reject-publish"};
    const OnServer rig{queue.dsn};
    Worker worker{rig.bus};
    worker.stop();
    worker.run();
    CHECK(rig.log.count("set delay.queue_type=quorum") == 1);
}

TEST_CASE("a worker fetches no more ahead than its message limit") {
    FreshQueue queue{"classic"};
    OnServer rig{queue.dsn};
    rig.send_pings(10);
    std::atomic<std::size_t> left{0};
    Worker worker{rig.bus, {.message_limit = 2}};
    worker.on<Ping>([&](const Ping& ping) {
        if (ping.id == 0 && wait_until([&] { return worker.metrics().transports.at("async").unacked >= 2; })) {
            left = queue.peer.message_count(queue.name);
        }
    });
    Running{worker}.wait();
    CHECK(left == 8);
}
