#pragma once

#include <consoomer/blob_store.hpp>

// The stores that a `claim_check` URL can name.
namespace consoomer::detail {

std::shared_ptr<BlobStore> open_directory_store(std::string directory);

/// Defined only with CONSOOMER_WITH_S3. `prefix` is empty or ends in a slash.
std::shared_ptr<BlobStore> open_s3_store(std::string bucket, std::string prefix, Duration timeout);

} // namespace consoomer::detail
