#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace consoomer::detail {

/// A body that is too large to keep in memory, in a temporary file that has no name.
class BodyFile {
public:
    /// This and `append` keep a failure for `load` to throw.
    BodyFile();
    void append(std::string_view bytes);

    /// Thread-safe. Throws `Error`.
    [[nodiscard]] std::string load() const;

private:
    struct Close {
        void operator()(std::FILE* file) const noexcept { static_cast<void>(std::fclose(file)); }
    };

    std::unique_ptr<std::FILE, Close> file_;
    std::size_t size_ = 0;
    int error_ = 0;
    mutable std::mutex reading_;
};

} // namespace consoomer::detail
