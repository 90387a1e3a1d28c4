#include "loop.hpp"

#include "support/paths.hpp"
#include "support/socket.hpp"

#include <consoomer/messenger/asio.hpp>
#include <consoomer/sql/sql.hpp>

namespace consoomer::testing {

namespace {

struct Note {
    std::string text;
};

struct NoteCodec {
    [[nodiscard]] std::string encode(const Note& note) const { return note.text; }
    [[nodiscard]] Note decode(std::string_view body) const { return {std::string{body}}; }
    [[nodiscard]] std::string content_type() const { return "text/plain"; }
};

template <class Function>
constexpr bool on_any_takes = requires(messenger::Worker& worker, Function function) { worker.on_any(function); };

} // namespace

TEST_CASE("a worker takes no coroutine, whose body it would never run") {
    STATIC_REQUIRE(on_any_takes<void (*)(const messenger::Context&)>);
    STATIC_REQUIRE(on_any_takes<int (*)(const messenger::Context&)>);
    STATIC_REQUIRE_FALSE(on_any_takes<asio::awaitable<void> (*)(const messenger::Context&)>);
}

TEST_CASE("async_dispatch completes once a broker, a database and memory have the message") {
    Scene scene;
    const TempDir folder;
    const std::string database = "sqlite://" + folder.file("queue.db");
    messenger::Config config;
    for (const auto& [name, dsn] : std::map<std::string, std::string>{
             {"broker", scene.dsn("binding_keys[]=note")}, {"database", database}, {"memory", "in-memory://"}}) {
        config.transports.push_back({.name = name, .dsn = dsn, .format = messenger::Format::plain});
    }
    messenger::Bus bus{config, sql::transports()};
    bus.declare<Note>("note", NoteCodec{}).route_to("broker", "database", "memory");
    bus.use([](messenger::DispatchContext& dispatch, const std::function<void()>& next) {
        dispatch.add(messenger::HeaderStamp{"tenant", "acme"});
        next();
    });
    Loop loop;
    messenger::AsyncBus async_bus{loop.io.get_executor(), bus};
    const Result sent;
    const Result unroutable;

    async_bus.async_dispatch(Note{"hello"}, PriorityStamp{3}, sent);
    loop.await(sent);

    const PeerMessage message = scene.peer.get(scene.name);
    CHECK(message.body == "hello");
    CHECK(message.properties.priority == 3);
    CHECK(message.headers.text("tenant") == "acme");
    sql::Transport table{database};
    const Envelope row = table.get(patience).at(0);
    CHECK(row.body() == "hello");
    table.ack(row);
    CHECK(bus.metrics().at("memory").confirmed == 1);

    async_bus.async_dispatch(Note{}, AmqpStamp{.routing_key = "nowhere"}, unroutable);
    loop.failure<Unroutable>(unroutable);
}

TEST_CASE("async_dispatch blocks nothing on a stalled broker, can be cancelled, and outlives its bus") {
    Scene scene;
    Loop loop;
    std::optional<messenger::AsyncBus> async_bus;
    {
        messenger::Bus bus{messenger::Config::from_dsn(scene.dsn("binding_keys[]=note"))};
        bus.declare<Note>("note", NoteCodec{});
        async_bus.emplace(loop.io.get_executor(), bus);
    }
    const Result cancelled;
    const Result sent;
    scene.relay.stall();

    async_bus->async_dispatch(Note{"cancelled"}, cancelled);
    async_bus->async_dispatch(Note{"sent"}, sent);
    async_bus.reset();
    cancelled.cancel();
    CHECK_FALSE(loop.failure<Cancelled>(cancelled).may_have_arrived());
    CHECK(loop.kept_ticking());
    scene.relay.resume();

    loop.await(sent);
    CHECK(scene.peer.drain_bodies(scene.name) == Bodies{"sent"});
    CHECK(wait_until([&] { return scene.relay.open_connections() == 0; }));
}

TEST_CASE("a dispatch that waits behind another for a silent database is cancelled at once") {
    const Socket silent = Socket::listen();
    const std::string dsn = "postgresql://user:password@127.0.0.1:" + std::to_string(silent.port()) + "/db";
    messenger::Config config;
    config.transports.push_back(
        {.name = "database", .dsn = dsn + "?connect_timeout=600", .format = messenger::Format::plain});
    messenger::Bus bus{config, sql::transports()};
    bus.declare<Note>("note", NoteCodec{}).route_to("database");
    Loop loop;
    messenger::AsyncBus async_bus{loop.io.get_executor(), bus};
    const Result first;
    const Result second;
    async_bus.async_dispatch(Note{}, first);
    async_bus.async_dispatch(Note{}, second);

    second.cancel();
    CHECK_FALSE(loop.failure<Cancelled>(second).may_have_arrived());
    CHECK(first.calls() == 0);
    first.cancel();
    loop.failure<Cancelled>(first);
    CHECK(loop.kept_ticking());
}

} // namespace consoomer::testing
