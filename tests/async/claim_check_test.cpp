#include "loop.hpp"

#include "support/paths.hpp"

#include <consoomer/blob_store.hpp>

#include <atomic>
#include <filesystem>

namespace consoomer::testing {

namespace {

/// A directory on a mount that can hang, which no stop token ends.
class MountedStore final : public BlobStore {
public:
    explicit MountedStore(const TempDir& folder)
        : inner_{open_blob_store({.url = "file://" + folder.path().string()})} {}

    void put(const std::string& key, std::string_view bytes, const std::stop_token& stop) override {
        enter();
        inner_->put(key, bytes, stop);
    }
    std::optional<std::string> get(const std::string& key, std::size_t limit, const std::stop_token& stop) override {
        enter();
        return inner_->get(key, limit, stop);
    }
    void list(const std::function<void(const BlobInfo&)>& visit, const std::stop_token& stop) override {
        inner_->list(visit, stop);
    }
    void remove(const std::string& key, const std::stop_token& stop) override { inner_->remove(key, stop); }

    std::atomic<bool> hangs{false};
    std::atomic<int> calls{0};

private:
    void enter() {
        ++calls;
        if (!wait_until([&] { return !hangs; })) {
            throw std::runtime_error{"the test has left the store hanging"};
        }
    }

    std::shared_ptr<BlobStore> inner_;
};

struct ClaimScene : Scene {
    ClaimScene() { declare(); }

    [[nodiscard]] AsyncTransport on(asio::io_context& io, const std::string& query = {}) {
        Options all = options("claim_check_above=1000&claim_check=file://" + folder.path().string() + query);
        all.claim_check.store = store;
        return {io.get_executor(), std::move(all)};
    }

    TempDir folder;
    std::shared_ptr<MountedStore> store = std::make_shared<MountedStore>(folder);
    std::string large = std::string(5000, 'x');
};

} // namespace

TEST_CASE("large bodies go through a claim check, in order with the small ones") {
    Scene scene;
    scene.declare();
    const TempDir store;
    Loop loop;
    AsyncTransport transport =
        loop.transport(scene, "claim_check_above=1000&claim_check=file://" + store.path().string());
    const Bodies bodies{std::string(5000, 'a'), "small", std::string(5000, 'b'), std::string(5000, 'c')};
    Bodies received;
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        received.push_back(envelope.body());
        co_return;
    };

    for (const std::string& body : bodies) {
        transport.async_send(Envelope{body}, asio::detached);
    }
    const Envelope first = loop.receive(transport);
    received.push_back(first.body());
    transport.ack(first);
    transport.async_consume(handler, Result{});
    loop.until([&] { return received.size() == bodies.size(); });

    CHECK((received == bodies));
    CHECK_FALSE(std::filesystem::is_empty(store.path()));
}

TEST_CASE("a send fails by its deadline while the store hangs, and the small ones behind it go on") {
    ClaimScene scene;
    Loop loop;
    AsyncTransport transport = scene.on(loop.io, "&claim_check_timeout=0.2");
    const Result large;
    const Result small;
    scene.store->hangs = true;

    transport.async_send(Envelope{scene.large}, large);
    transport.async_send(Envelope{"small"}, small);

    const auto failure = loop.failure<StoreError>(large);
    CHECK_THAT(failure.what(), ContainsSubstring("claim_check_timeout=0.2"));
    CHECK(failure.retryable());
    CHECK_FALSE(failure.may_have_arrived());
    loop.await(small);
    scene.store->hangs = false;
    CHECK(loop.kept_ticking());
    CHECK(scene.peer.drain_bodies(scene.name) == Bodies{"small"});
}

TEST_CASE("sends that are cancelled while the store hangs leave no body behind") {
    ClaimScene scene;
    Loop loop;
    AsyncTransport transport = scene.on(loop.io);
    loop.send(transport, "first");
    std::vector<std::weak_ptr<const void>> bodies;
    scene.store->hangs = true;

    for (int round = 0; round < 10; ++round) {
        const Result sent;
        const Result turned;
        const Envelope envelope{scene.large};
        bodies.emplace_back(detail::EnvelopeAccess::content(envelope));
        transport.async_send(envelope, sent);
        transport.async_connect(turned); // so that the I/O thread has taken the send
        loop.await(turned);
        sent.cancel();
        CHECK_FALSE(loop.failure<Cancelled>(sent).may_have_arrived());
    }

    // That of the call that hangs, and the last.
    CHECK(wait_until([&] { return std::ranges::count(bodies, false, &std::weak_ptr<const void>::expired) <= 2; }));
    scene.store->hangs = false;
    loop.send(transport, scene.large);
    CHECK(scene.peer.message_count(scene.name) == 2);
}

TEST_CASE("a get ends by its timeout or a cancellation while the store hangs, and the message is kept") {
    ClaimScene scene;
    Loop loop;
    AsyncTransport transport = scene.on(loop.io);
    loop.send(transport, scene.large);
    const Result cancelled;
    const Result timed_out;
    scene.store->hangs = true;

    transport.async_get(Duration::max(), cancelled);
    loop.until([&] { return scene.store->calls == 2; });
    cancelled.cancel();
    loop.failure<Cancelled>(cancelled);
    transport.async_get(20ms, timed_out);
    CHECK(loop.await(timed_out).empty());
    scene.store->hangs = false;

    const Envelope kept = loop.receive(transport);
    CHECK((kept.body() == scene.large));
    CHECK(transport.ack(kept));
    CHECK(loop.kept_ticking());
}

TEST_CASE("once the io_context has gone, no thread is left destroying a transport's parts") {
    ClaimScene scene;
    {
        Loop loop;
        AsyncTransport transport = scene.on(loop.io);
        loop.send(transport, "small");
    }
    CHECK(scene.store.use_count() == 1);
}

} // namespace consoomer::testing
