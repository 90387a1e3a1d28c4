#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace consoomer::testing {

/// A file of the repository, such as "scripts/broker".
std::string source_path(std::string_view relative);

/// A file in consoomer's build folder.
std::string build_path(std::string_view relative = {});

/// A program of this build by its file name, such as "consoomer".
std::string program(std::string_view name);

/// A new empty folder, removed with all that it holds.
class TempDir {
public:
    TempDir();
    TempDir(const TempDir&) = delete;
    TempDir& operator=(const TempDir&) = delete;
    ~TempDir();

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// The path of `name` in this folder.
    [[nodiscard]] std::string file(std::string_view name) const;
    /// Writes the file and returns its path.
    std::string write(std::string_view name, std::string_view content) const; // NOLINT(modernize-use-nodiscard)

private:
    std::filesystem::path path_;
};

/// Throws if the file cannot be opened.
std::string read_file(const std::filesystem::path& path);

} // namespace consoomer::testing
