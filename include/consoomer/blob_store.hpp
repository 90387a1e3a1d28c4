#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>
#include <consoomer/options.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace consoomer {

/// One object of a `BlobStore`.
struct BlobInfo {
    std::string key{};
    std::uint64_t size = 0;
    /// When it was written, by the store's clock.
    std::chrono::system_clock::time_point written{};
};

/// Where a claim check keeps large bodies. Derive from it for a store of your own, and set `ClaimCheckOptions::store`.
///
/// A key is 1 to 200 characters of A-Za-z0-9._- and does not start with a dot. The library passes no other, whatever a
/// message says, and its own stores throw `InvalidArgument` for one.
///
/// Every method blocks, and may be called on several threads at once, but never on a transport's I/O thread. It must
/// end by a deadline of its own, and throw soon after `stop`. It reports a failure by throwing. An `Error` that is not
/// retryable, such as a missing right, ends a consumer; any other exception counts as an outage.
class CONSOOMER_API BlobStore {
public:
    BlobStore() = default;
    BlobStore(const BlobStore&) = delete;
    BlobStore& operator=(const BlobStore&) = delete;
    virtual ~BlobStore() = default;

    /// Returns once the object is durable and any reader can get it whole. It replaces one with that key.
    virtual void put(const std::string& key, std::string_view bytes, const std::stop_token& stop) = 0;

    /// The object's first `limit` bytes at most. Nothing only if the store is there and says that the object is not.
    [[nodiscard]] virtual std::optional<std::string> get(const std::string& key, std::size_t limit,
                                                         const std::stop_token& stop) = 0;

    /// Calls `visit` for each object, in any order. `visit` may remove the object that it is given.
    virtual void list(const std::function<void(const BlobInfo&)>& visit, const std::stop_token& stop) = 0;

    /// An object that does not exist is no error.
    virtual void remove(const std::string& key, const std::stop_token& stop) = 0;
};

/// The options' own `store` if they have one, or else that of their `url`. It does no I/O, and reads the AWS variables
/// now. Throws `InvalidArgument` if they name no store, or one that this build lacks.
[[nodiscard]] CONSOOMER_API std::shared_ptr<BlobStore> open_blob_store(const ClaimCheckOptions& options);

/// Whether the message's body is in a store, and the envelope holds only the reference to it. A transport with a claim
/// check never hands out such an envelope; one without does, and sends it on as it is.
[[nodiscard]] CONSOOMER_API bool has_claim_check(const Envelope& envelope);

/// A copy with the body from `store` in place of the reference; the envelope itself if it has none. Blocks.
///
/// Throws `DecodeError` if the reference is malformed, or the object is missing, altered or above `max_body_bytes`,
/// where zero is no limit. Throws `StoreError` if the store fails, and `Cancelled` on `stop`.
[[nodiscard]] CONSOOMER_API Envelope load_body(const Envelope& envelope, BlobStore& store,
                                               std::size_t max_body_bytes = ConsumeOptions{}.max_body_bytes,
                                               const std::stop_token& stop = {});

struct BlobCount {
    std::size_t objects = 0;
    std::uint64_t bytes = 0;
};

/// Counts the bodies that a claim check stored before that time. Other objects of the store are left out. Blocks.
[[nodiscard]] CONSOOMER_API BlobCount count_bodies(BlobStore& store, std::chrono::system_clock::time_point before,
                                                   const std::stop_token& stop = {});
/// Deletes those bodies. A message that still refers to one can never be read again.
CONSOOMER_API BlobCount prune_bodies(BlobStore& store, std::chrono::system_clock::time_point before,
                                     const std::stop_token& stop = {});

} // namespace consoomer
