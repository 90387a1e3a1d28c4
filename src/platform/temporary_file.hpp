#pragma once

#include <cstdio>

namespace consoomer::detail::platform {

/// An empty file that has no name, goes when it is closed, and is not inherited. Null, with `errno` set, on failure.
std::FILE* open_temporary_file();

} // namespace consoomer::detail::platform
