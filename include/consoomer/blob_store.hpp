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

/// Describes one object in a `BlobStore`.
struct BlobInfo {
    std::string key{};
    std::uint64_t size = 0;
    /// When it was written, by the store's clock.
    std::chrono::system_clock::time_point written{};
};

/// The place where a claim check keeps large bodies. To use a store of your own, derive from this class and set
/// `ClaimCheckOptions::store`.
///
/// A key has 1 to 200 characters from `A-Za-z0-9._-`, and does not start with a dot. The library never passes any other
/// key, whatever a message says, and its own stores throw `InvalidArgument` for one.
///
/// Every method may block. It may be called on several threads at once, but never on a transport's I/O thread. It must
/// keep to a deadline of its own, and throw soon after `stop` is requested.
///
/// A method reports a failure by throwing. An `Error` that is not retryable, such as a missing permission, ends a
/// consumer. Any other exception counts as an outage.
class CONSOOMER_API BlobStore {
public:
    BlobStore() = default;
    BlobStore(const BlobStore&) = delete;
    BlobStore& operator=(const BlobStore&) = delete;
    virtual ~BlobStore() = default;

    /// Stores an object, and replaces any that has the same key. It returns only when the object would survive a crash
    /// and every reader can get all of it.
    virtual void put(const std::string& key, std::string_view bytes, const std::stop_token& stop) = 0;

    /// Returns the object, or its first `limit` bytes if it is longer. It returns nothing only if the store was reached
    /// and has no such object.
    [[nodiscard]] virtual std::optional<std::string> get(const std::string& key, std::size_t limit,
                                                         const std::stop_token& stop) = 0;

    /// Calls `visit` for each object, in any order. `visit` may remove the object that it is given.
    virtual void list(const std::function<void(const BlobInfo&)>& visit, const std::stop_token& stop) = 0;

    /// Deletes an object. It is not an error if there is none with that key.
    virtual void remove(const std::string& key, const std::stop_token& stop) = 0;
};

/// Returns `options.store` if it is set, and otherwise the store that `options.url` names. It reads the AWS environment
/// variables, but does no I/O. Throws `InvalidArgument` if the options name no store, or a kind that this build lacks.
[[nodiscard]] CONSOOMER_API std::shared_ptr<BlobStore> open_blob_store(const ClaimCheckOptions& options);

/// Whether the envelope holds only a reference to a body that is in a store. A transport with a claim check loads the
/// body, so it never gives you such an envelope. A transport without one does, and sends it on unchanged.
[[nodiscard]] CONSOOMER_API bool has_claim_check(const Envelope& envelope);

/// Returns a copy of the envelope with the body from `store` in place of the reference. An envelope without a reference
/// is returned unchanged. It blocks.
///
/// Throws `DecodeError` if the reference is malformed, or if the object is missing, altered or larger than
/// `max_body_bytes` (zero means no limit). Throws `StoreError` if the store fails, and `Cancelled` if `stop` is
/// requested.
[[nodiscard]] CONSOOMER_API Envelope load_body(const Envelope& envelope, BlobStore& store,
                                               std::size_t max_body_bytes = ConsumeOptions{}.max_body_bytes,
                                               const std::stop_token& stop = {});

/// A number of stored bodies, and their total size.
struct BlobCount {
    std::size_t objects = 0;
    std::uint64_t bytes = 0;
};

/// Counts the bodies that a claim check stored before the given time, and ignores the store's other objects. It blocks.
[[nodiscard]] CONSOOMER_API BlobCount count_bodies(BlobStore& store, std::chrono::system_clock::time_point before,
                                                   const std::stop_token& stop = {});
/// Deletes the bodies that `count_bodies` would count. A message that still refers to one can never be read again.
CONSOOMER_API BlobCount prune_bodies(BlobStore& store, std::chrono::system_clock::time_point before,
                                     const std::stop_token& stop = {});

} // namespace consoomer
