#include "platform/temporary_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace consoomer::detail::platform {

std::FILE* open_temporary_file() {
    std::error_code ignored;
    std::string path = std::filesystem::temp_directory_path(ignored) / "consoomer-XXXXXX";
    const int descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) {
        return nullptr;
    }
    unlink(path.c_str());
    return fdopen(descriptor, "w+b");
}

} // namespace consoomer::detail::platform
