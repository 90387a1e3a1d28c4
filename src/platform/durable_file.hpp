#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

// Files in one directory, named without a path. These throw `std::system_error`: for a missing directory too, and with
// `operation_canceled` on `stop`.
namespace consoomer::detail::platform {

/// Writes `draft` and renames it, so that `name` is whole or absent. Returns once both are on the disk.
void write_durably(const std::string& directory, const std::string& name, const std::string& draft,
                   std::string_view bytes, const std::stop_token& stop);

/// The first `limit` bytes at most. Nothing if there is no such file, or it is a link, a pipe or anything else.
std::optional<std::string> read_regular_file(const std::string& directory, const std::string& name, std::size_t limit,
                                             const std::stop_token& stop);

} // namespace consoomer::detail::platform
