#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace consoomer::detail::messaging {

/// Whether it has `*`, `?` or `{a,b}`.
bool is_glob(std::string_view pattern);

/// The files that `pattern` matches from `folder`, in Symfony's order, where 9 comes before 10. A folder that it
/// matches stands for all the files beneath it, and `**` for any number of folders. Names that start with a dot match
/// no wildcard. Throws `InvalidArgument` for a folder that cannot be listed, and after 20,000 entries.
std::vector<std::filesystem::path> glob_files(const std::filesystem::path& folder, std::string_view pattern);

} // namespace consoomer::detail::messaging
