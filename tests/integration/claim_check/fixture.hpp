#pragma once

#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"
#include "support/peer.hpp"
#include "support/random.hpp"
#include "support/recording_log.hpp"
#include "support/wait.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>

#include <atomic>
#include <fstream>
#include <future>
#include <thread>

namespace consoomer::testing {

inline const std::string claim_key = "X-Consoomer-Claim-Key";

/// Bytes of every value, which differ with the seed.
inline std::string body_of(std::size_t size, std::size_t seed = 0) {
    std::string period;
    for (std::size_t index = 0; index < 257; ++index) {
        period += static_cast<char>((index * 7) + seed);
    }
    std::string body;
    body.reserve(size);
    while (body.size() < size) {
        body.append(period, 0, size - body.size());
    }
    return body;
}

inline std::vector<std::string> keys_in(BlobStore& store) {
    std::vector<std::string> keys;
    store.list([&keys](const BlobInfo& object) { keys.push_back(object.key); }, {});
    return keys;
}

inline Envelope next_of(Transport& transport) {
    std::vector<Envelope> batch = transport.get(patience);
    REQUIRE(batch.size() == 1);
    return batch.front();
}

/// What `call` throws, which must be of that type.
template <class Thrown, class Call>
Thrown thrown_by(const Call& call) {
    try {
        call();
    } catch (const Thrown& error) {
        return error;
    }
    throw std::logic_error{"nothing was thrown"};
}

/// A queue on the shared broker whose bodies above 100 bytes go to a store, by default a directory.
struct ClaimedQueue {
    ClaimedQueue() = default;
    explicit ClaimedQueue(std::string store_url) : url{std::move(store_url)} {}

    [[nodiscard]] std::string plain_dsn(const std::string& query = {}) const {
        return shared_broker().dsn(name, "confirm_timeout=30&declare_queues_on_send=1&queue=" + name + query);
    }
    [[nodiscard]] std::string dsn(const std::string& query = {}) const {
        return plain_dsn("&claim_check_above=100&claim_check=" + url + query);
    }
    [[nodiscard]] Options options(const std::string& query = {}) const {
        return parse_dsn(dsn(query), {.logger = log.logger()});
    }
    [[nodiscard]] std::shared_ptr<BlobStore> store() const { return open_blob_store({.url = url}); }
    [[nodiscard]] std::vector<std::string> keys() const { return keys_in(*store()); }

    Peer peer;
    std::string name = peer.temporary_name("claim");
    TempDir folder;
    std::string directory = folder.file("bodies");
    std::string url = "file://" + directory;
    RecordingLog log;
};

/// Runs a worker until it goes out of scope.
class RunningWorker {
public:
    explicit RunningWorker(messenger::Worker& worker)
        : run_{std::async(std::launch::async, [this, &worker] { worker.run(stop_.get_token()); })} {}
    RunningWorker(const RunningWorker&) = delete;
    RunningWorker& operator=(const RunningWorker&) = delete;
    ~RunningWorker() { stop_.request_stop(); }

private:
    std::stop_source stop_;
    std::future<void> run_;
};

/// Sends 200 MiB through a broker that allows 16, has it retried, parked and sent back, and watches the memory.
void prove_large_body(const std::string& store_url);

} // namespace consoomer::testing
