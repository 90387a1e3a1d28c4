#include "fixture.hpp"

#include "support/deadline.hpp"
#include "support/minio.hpp"
#include "support/relay.hpp"

using namespace consoomer;
using namespace consoomer::testing;

TEST_CASE("the S3 store keeps, lists and removes objects under its prefix", "[.][s3]") {
    const Minio minio{Minio::Scheme::https};
    const auto store = open_blob_store({.url = "s3://claims/a b+c&d/größe"});
    const auto parent = open_blob_store({.url = "s3://claims"});
    parent->put("outer", "", {});
    store->put("one", body_of(3'000'000), {});

    CHECK(store->get("one", SIZE_MAX, {}) == body_of(3'000'000));
    CHECK(store->get("one", 10, {}) == body_of(10));
    CHECK(parent->get("outer", 1, {}) == "");
    CHECK_FALSE(store->get("outer", 1, {}));
    CHECK_THROWS_AS(store->get("../../outer", 1, {}), InvalidArgument);
    CHECK(keys_in(*parent) == std::vector<std::string>{"outer"});
    store->list(
        [](const BlobInfo& object) {
            CHECK(object.size == 3'000'000);
            CHECK(abs(object.written - std::chrono::system_clock::now()) < 10min);
        },
        {});
    store->remove("one", {});
    store->remove("one", {});
    CHECK(keys_in(*store).empty());

    Minio::set("AWS_CA_BUNDLE", certificate("stranger-ca.pem"));
    CHECK_FALSE(thrown_by<StoreError>([] { open_blob_store({.url = "s3://claims"})->put("x", "", {}); }).retryable());
}

TEST_CASE("pruning a bucket goes through all its pages", "[.][s3]") {
    const Minio minio;
    const auto store = open_blob_store({.url = "s3://claims/old"});
    constexpr std::size_t objects = 1010;
    for (std::size_t index = 0; index < objects; ++index) {
        store->put("claim-" + std::string(28, 'a') + std::to_string(1000 + index), "x", {});
    }
    store->put("mine", "x", {});
    const auto now = std::chrono::system_clock::now();
    CHECK(prune_bodies(*store, now - 1h).objects == 0);
    CHECK(prune_bodies(*store, now + 1h).objects == objects);
    CHECK(keys_in(*store) == std::vector<std::string>{"mine"});
}

TEST_CASE("S3's outages are told from its refusals and from missing objects", "[.][s3]") {
    const Minio minio;
    ClaimedQueue queue{"s3://claims/orders"};
    Transport transport{queue.options()};
    transport.send(Envelope{body_of(500)});
    queue.store()->remove(queue.keys().front(), {});
    transport.send(Envelope{body_of(600)});

    const auto refusal_at = [&queue](const std::string& query) -> std::string {
        Transport receiver{queue.options(query)};
        const auto error = thrown_by<StoreError>([&] { static_cast<void>(receiver.get(patience)); });
        CHECK_FALSE(error.retryable());
        return error.what();
    };
    CHECK_THAT(refusal_at("&claim_check=s3://absent"), ContainsSubstring("create the bucket"));
    Minio::set("AWS_SECRET_ACCESS_KEY", "hunter2");
    CHECK_THAT(refusal_at(""), ContainsSubstring("SignatureDoesNotMatch") && !ContainsSubstring("hunter2"));
    Minio::set("AWS_SECRET_ACCESS_KEY", "");
    CHECK_THAT(refusal_at(""), ContainsSubstring("no credentials"));
    Minio::set("AWS_SECRET_ACCESS_KEY", "consoomer-secret\r\n");
    Minio::set("AWS_SESSION_TOKEN", "hunter2");
    CHECK_THAT(refusal_at(""), ContainsSubstring("AWS_SESSION_TOKEN") && !ContainsSubstring("hunter2"));
    Minio::set("AWS_SESSION_TOKEN", "");
    REQUIRE(wait_until([&] { return queue.peer.message_count(queue.name) == 2; }));

    minio.kill();
    CHECK(thrown_by<StoreError>([&] { transport.send(Envelope{body_of(700)}); }).retryable());
    CHECK(thrown_by<StoreError>([&] { static_cast<void>(transport.get(patience)); }).retryable());
    minio.start();
    std::string received;
    transport.consume([&](const Envelope& envelope) {
        received = envelope.body();
        transport.stop_consuming();
    });
    CHECK(received == body_of(600));
    CHECK(transport.metrics().poisoned == 1);

    Relay relay{minio.port()};
    Minio::set("AWS_ENDPOINT_URL", "http://127.0.0.1:" + std::to_string(relay.port()) + '/');
    const auto relayed = open_blob_store({.url = "s3://claims"});
    relayed->put("whole", body_of(100'000), {});
    relay.cut_after_bytes(testing::Direction::to_client, 50'000);
    CHECK(thrown_by<StoreError>([&] { static_cast<void>(relayed->get("whole", SIZE_MAX, {})); }).retryable());

    relay.stall();
    const Stopwatch watch;
    CHECK_THROWS_WITH(open_blob_store({.url = "s3://claims", .timeout = 200ms})->put("x", "y", {}),
                      ContainsSubstring("claim_check_timeout=0.2"));
    std::stop_source stop;
    auto stalled = std::async(std::launch::async, [&] { relayed->put("x", "y", stop.get_token()); });
    CHECK(stalled.wait_for(50ms) == std::future_status::timeout);
    stop.request_stop();
    CHECK_THROWS_AS(stalled.get(), Cancelled);
    CHECK(watch.elapsed() < 500ms + watch.slack());
}

TEST_CASE("200 MiB pass through S3 with two copies in memory", "[.][s3][large]") {
    const Minio minio;
    prove_large_body("s3://claims/scans");
}
