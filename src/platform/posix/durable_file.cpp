#include "platform/durable_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace consoomer::detail::platform {

namespace {

/// Between two looks at the stop token.
constexpr std::size_t file_chunk = std::size_t{4} << 20U;

template <class Result>
Result or_throw_errno(Result result) {
    if (result < 0) {
        throw std::system_error{errno, std::generic_category()};
    }
    return result;
}

class OpenFile {
public:
    explicit OpenFile(int descriptor) : descriptor_{or_throw_errno(descriptor)} {}
    OpenFile(const OpenFile&) = delete;
    OpenFile& operator=(const OpenFile&) = delete;
    ~OpenFile() { close(descriptor_); }

    [[nodiscard]] int get() const noexcept { return descriptor_; }

private:
    int descriptor_;
};

OpenFile open_directory(const std::string& path) {
    return OpenFile{open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
}

int flush_to_disk(const OpenFile& file) {
#ifdef F_FULLFSYNC
    // On macOS, fsync leaves the data in the drive's cache. Network file systems have nothing else.
    if (fcntl(file.get(), F_FULLFSYNC) == 0) {
        return 0;
    }
    if (errno != ENOTSUP && errno != ENOTTY && errno != EINVAL) {
        return -1;
    }
#endif
    return fsync(file.get());
}

/// Calls `transfer(offset, count)` until `size` bytes have moved or none does, and says how many have.
template <class Transfer>
std::size_t in_chunks(std::size_t size, const std::stop_token& stop, Transfer transfer) {
    std::size_t done = 0;
    while (done < size) {
        if (stop.stop_requested()) {
            throw std::system_error{std::make_error_code(std::errc::operation_canceled)};
        }
        const ssize_t moved = transfer(done, std::min(size - done, file_chunk));
        if (moved == 0) {
            break;
        }
        done += moved < 0 && errno == EINTR ? 0 : static_cast<std::size_t>(or_throw_errno(moved));
    }
    return done;
}

} // namespace

void write_durably(const std::string& directory, const std::string& name, const std::string& draft,
                   std::string_view bytes, const std::stop_token& stop) {
    const OpenFile parent = open_directory(directory);
    const OpenFile file{openat(parent.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    try {
        const std::size_t written = in_chunks(bytes.size(), stop, [&](std::size_t offset, std::size_t count) {
            return write(file.get(), bytes.data() + offset, count);
        });
        if (written < bytes.size()) {
            throw std::system_error{std::make_error_code(std::errc::io_error)};
        }
        or_throw_errno(flush_to_disk(file));
        or_throw_errno(renameat(parent.get(), draft.c_str(), parent.get(), name.c_str()));
    } catch (const std::system_error&) {
        unlinkat(parent.get(), draft.c_str(), 0);
        throw;
    }
    if (flush_to_disk(parent) < 0 && errno != EINVAL) { // some network file systems have no such step
        or_throw_errno(-1);
    }
}

std::optional<std::string> read_regular_file(const std::string& directory, const std::string& name, std::size_t limit,
                                             const std::stop_token& stop) {
    const OpenFile parent = open_directory(directory);
    // Without O_NONBLOCK, opening a pipe would wait for its writer.
    const int descriptor = openat(parent.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0 && (errno == ENOENT || errno == ELOOP || errno == ENXIO || errno == EOPNOTSUPP)) {
        return std::nullopt;
    }
    const OpenFile file{descriptor};
    struct stat status{};
    or_throw_errno(fstat(file.get(), &status));
    if (!S_ISREG(status.st_mode)) {
        return std::nullopt;
    }
    std::string bytes(std::min(static_cast<std::size_t>(status.st_size), limit), '\0');
    bytes.resize(in_chunks(bytes.size(), stop, [&](std::size_t offset, std::size_t count) {
        return read(file.get(), bytes.data() + offset, count);
    }));
    return bytes;
}

} // namespace consoomer::detail::platform
