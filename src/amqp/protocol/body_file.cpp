#include "body_file.hpp"

#include "platform/temporary_file.hpp"

#include <consoomer/errors.hpp>

#include <cerrno>
#include <system_error>

namespace consoomer::detail {

BodyFile::BodyFile() : file_{platform::open_temporary_file()}, error_{errno} {}

void BodyFile::append(std::string_view bytes) {
    if (file_ &&
        (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0)) {
        error_ = errno;
        file_.reset();
    }
    size_ += bytes.size();
}

std::string BodyFile::load() const {
    const std::lock_guard lock{reading_};
    std::string body(file_ ? size_ : 0, '\0');
    if (!file_ || std::fseek(file_.get(), 0, SEEK_SET) != 0 ||
        std::fread(body.data(), 1, size_, file_.get()) != size_) {
        throw Error{"a body of " + std::to_string(size_) + " bytes could not be kept in a temporary file (" +
                    std::generic_category().message(file_ ? errno : error_) +
                    "); point TMPDIR at a folder with room, or raise max_body_bytes"};
    }
    return body;
}

} // namespace consoomer::detail
