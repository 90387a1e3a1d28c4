#pragma once

#include "dsn_text.hpp"
#include "platform/path.hpp"

#include <string>
#include <string_view>

namespace consoomer::detail::dsn {

/// What the option `claim_check` names: a directory, or else a bucket.
struct StoreUrl {
    std::string directory{};
    std::string bucket{};
    /// Empty, or with a slash at its end.
    std::string prefix{};
};

inline StoreUrl read_bucket_url(std::string_view rest) {
    if (rest.find_first_of(":@?#") != npos) {
        refuse("option 'claim_check' takes only a bucket and a prefix after s3://; the endpoint comes from "
               "AWS_ENDPOINT_URL, and the credentials from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    StoreUrl url{.bucket = std::string{rest.substr(0, rest.find('/'))}};
    if (url.bucket.size() < 3 || url.bucket.size() > 63 || !is_word(url.bucket, "._-") ||
        !is_word(url.bucket.substr(0, 1), "")) {
        refuse("option 'claim_check' needs a bucket's name after s3://: 3 to 63 letters, digits, dots and hyphens");
    }
    for (const std::string_view part : split(rest.substr(url.bucket.size()), '/')) {
        if (part == "." || part == "..") {
            refuse("option 'claim_check' must not have '.' or '..' as a part of its prefix");
        }
        url.prefix += part.empty() ? "" : std::string{part} + '/';
    }
    return url;
}

/// The text is taken as it is, since the DSN's own percent-encoding has been undone. Throws `InvalidArgument`.
inline StoreUrl read_store_url(std::string_view text) {
    const std::size_t end = text.find("://");
    const std::string scheme = end == npos ? "" : lower_case(text.substr(0, end));
    if (scheme == "s3") {
        return read_bucket_url(text.substr(end + 3));
    }
    if (scheme != "file") {
        refuse("option 'claim_check' takes file:///directory or s3://bucket/prefix");
    }
    std::string_view path = platform::path_in_file_url(text.substr(end + 3));
    const bool has_drive = platform::starts_with_drive(path);
    if (!has_drive && !path.starts_with('/')) {
        refuse("option 'claim_check' needs an absolute path, and so three slashes: file:///directory");
    }
    while (path.size() > (has_drive ? 3U : 1U) && path.ends_with('/')) {
        path.remove_suffix(1);
    }
    return {.directory = std::string{path}};
}

} // namespace consoomer::detail::dsn
