#include <consoomer/blob_store.hpp>

#include "amqp/config/store_url.hpp"
#include "blob_keys.hpp"
#include "claim_check.hpp"
#include "stores.hpp"

#include <consoomer/detail/text.hpp>

#include <utility>

namespace consoomer {

namespace {

template <class Action>
BlobCount for_each_old_body(BlobStore& store, std::chrono::system_clock::time_point before, const std::stop_token& stop,
                            const Action& action) {
    BlobCount count;
    store.list(
        [&](const BlobInfo& object) {
            if (object.written < before && detail::is_body_key(object.key)) {
                action(object.key);
                ++count.objects;
                count.bytes += object.size;
            }
        },
        stop);
    return count;
}

} // namespace

std::shared_ptr<BlobStore> open_blob_store(const ClaimCheckOptions& options) {
    if (options.store) {
        return options.store;
    }
    detail::dsn::StoreUrl url = detail::dsn::read_store_url(options.url);
    if (url.bucket.empty()) {
        return detail::open_directory_store(std::move(url.directory));
    }
#ifdef CONSOOMER_WITH_S3
    return detail::open_s3_store(std::move(url.bucket), std::move(url.prefix), options.timeout);
#else
    throw InvalidArgument{"option 'claim_check' names a bucket, and this build has no S3 store; build consoomer with "
                          "-DCONSOOMER_WITH_S3=ON"};
#endif
}

bool has_claim_check(const Envelope& envelope) {
    return detail::BodyReference::is_in(envelope.body(), envelope.headers());
}

Envelope load_body(const Envelope& envelope, BlobStore& store, std::size_t max_body_bytes,
                   const std::stop_token& stop) {
    if (!has_claim_check(envelope)) {
        return envelope;
    }
    const detail::BodyReference reference = detail::read_reference(envelope.headers(), max_body_bytes);
    std::optional<std::string> body;
    // One byte more shows an object that has grown.
    detail::call_store(stop, [&] { body = store.get(reference.key, reference.size + 1, stop); });
    const std::string object = "its body, object " + detail::in_quotes(reference.key) + " of the claim_check store, ";
    if (!body) {
        throw DecodeError{object + "is missing; it has been deleted, or the sender uses another store"};
    }
    if (body->size() != reference.size || detail::sha256_of(*body) != reference.sha256) {
        throw DecodeError{object + "has been altered: its size or SHA-256 is not the one that the message gives"};
    }
    Headers headers = envelope.headers();
    detail::BodyReference::erase_from(headers);
    return detail::EnvelopeAccess::with_content(envelope,
                                                {*std::move(body), std::move(headers), envelope.properties()});
}

BlobCount count_bodies(BlobStore& store, std::chrono::system_clock::time_point before, const std::stop_token& stop) {
    return for_each_old_body(store, before, stop, [](const std::string& /*key*/) {});
}

BlobCount prune_bodies(BlobStore& store, std::chrono::system_clock::time_point before, const std::stop_token& stop) {
    return for_each_old_body(store, before, stop, [&](const std::string& key) { store.remove(key, stop); });
}

} // namespace consoomer
