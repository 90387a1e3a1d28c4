#include "paths.hpp"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace consoomer::testing {

std::string source_path(std::string_view relative) {
    return std::filesystem::path{CONSOOMER_SOURCE_DIR} / relative;
}

std::string build_path(std::string_view relative) {
    return std::filesystem::path{CONSOOMER_BINARY_DIR} / relative;
}

std::string program(std::string_view name) {
    return build_path("bin/").append(name);
}

TempDir::TempDir() {
    std::string pattern = std::filesystem::temp_directory_path() / "consoomer-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) {
        throw std::system_error{errno, std::generic_category(), "cannot create " + pattern};
    }
    path_ = pattern;
}

TempDir::~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::file(std::string_view name) const {
    return path_ / name;
}

std::string TempDir::write(std::string_view name, std::string_view content) const {
    const std::filesystem::path path = path_ / name;
    std::filesystem::create_directories(path.parent_path());
    if (!(std::ofstream{path, std::ios::binary} << content << std::flush)) {
        throw std::runtime_error{"cannot write " + path.string()};
    }
    return path;
}

std::string read_file(const std::filesystem::path& path) {
    const std::ifstream file{path, std::ios::binary};
    if (!file) {
        throw std::runtime_error{"cannot read " + path.string()};
    }
    std::ostringstream content;
    content << file.rdbuf();
    return std::move(content).str();
}

} // namespace consoomer::testing
