#include "paths.hpp"

#include "platform/path.hpp"
#include "random.hpp"

#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace consoomer::testing {

using detail::platform::to_path;
using detail::platform::to_text;

std::string source_path(std::string_view relative) {
    return to_text(to_path(CONSOOMER_SOURCE_DIR) / to_path(relative));
}

std::string build_path(std::string_view relative) {
    return to_text(to_path(CONSOOMER_BINARY_DIR) / to_path(relative));
}

std::string program(std::string_view name) {
#ifdef _WIN32
    return build_path("bin/").append(name).append(".exe");
#else
    return build_path("bin/").append(name);
#endif
}

TempDir::TempDir() : path_{std::filesystem::temp_directory_path() / unique_name("consoomer")} {
    if (!std::filesystem::create_directory(path_)) {
        throw std::runtime_error{to_text(path_) + " is there already"};
    }
    std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
}

TempDir::~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::file(std::string_view name) const {
    return to_text(path_ / to_path(name));
}

std::string TempDir::write(std::string_view name, std::string_view content) const {
    const std::filesystem::path path = path_ / to_path(name);
    std::filesystem::create_directories(path.parent_path());
    if (!(std::ofstream{path, std::ios::binary} << content << std::flush)) {
        throw std::runtime_error{"cannot write " + to_text(path)};
    }
    return to_text(path);
}

std::string read_file(const std::filesystem::path& path) {
    const std::ifstream file{path, std::ios::binary};
    if (!file) {
        throw std::runtime_error{"cannot read " + to_text(path)};
    }
    std::ostringstream content;
    content << file.rdbuf();
    return std::move(content).str();
}

} // namespace consoomer::testing
