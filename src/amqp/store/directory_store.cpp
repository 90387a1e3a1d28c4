#include "blob_keys.hpp"
#include "stores.hpp"

#include "platform/durable_file.hpp"
#include "platform/path.hpp"

#include <consoomer/detail/text.hpp>

#include <atomic>
#include <filesystem>
#include <system_error>
#include <utility>

namespace consoomer::detail {

namespace {

/// A file clock need not have `to_sys`, and MSVC's has not.
template <class FileTime>
auto system_time_of(FileTime time) {
    if constexpr (requires { FileTime::clock::to_sys(time); }) {
        return FileTime::clock::to_sys(time);
    } else {
        return std::chrono::system_clock::now() + (time - FileTime::clock::now());
    }
}

class DirectoryStore final : public BlobStore {
public:
    explicit DirectoryStore(std::string directory) : directory_{std::move(directory)} {}

    void put(const std::string& key, std::string_view bytes, const std::stop_token& stop) override {
        require_blob_key(key);
        explained("writing to", [&] {
            // A directory that has been there and is gone is an outage. A new one would hide that from the readers.
            if (!has_existed_) {
                std::filesystem::create_directories(path_);
                has_existed_ = true;
            }
            platform::write_durably(directory_, key, key + '.' + new_body_key(), bytes, stop);
        });
    }

    std::optional<std::string> get(const std::string& key, std::size_t limit, const std::stop_token& stop) override {
        require_blob_key(key);
        std::optional<std::string> bytes;
        explained("reading from", [&] { bytes = platform::read_regular_file(directory_, key, limit, stop); });
        has_existed_ = true;
        return bytes;
    }

    void list(const std::function<void(const BlobInfo&)>& visit, const std::stop_token& stop) override {
        std::filesystem::directory_iterator entry;
        explained("listing", [&] { entry = std::filesystem::directory_iterator{path_}; });
        while (entry != std::filesystem::directory_iterator{}) {
            if (stop.stop_requested()) {
                throw Cancelled{"the call was stopped"};
            }
            if (const std::optional<BlobInfo> info = info_of(*entry)) {
                visit(*info);
            }
            explained("listing", [&] { ++entry; });
        }
    }

    void remove(const std::string& key, const std::stop_token& /*stop*/) override {
        require_blob_key(key);
        explained("deleting from", [&] { std::filesystem::remove(path_ / key); });
    }

private:
    /// Nothing for what is no object, or has gone meanwhile.
    static std::optional<BlobInfo> info_of(const std::filesystem::directory_entry& entry) {
        BlobInfo info{.key = platform::to_text(entry.path().filename())};
        try {
            if (!is_blob_key(info.key) || entry.is_symlink() || !entry.is_regular_file()) {
                return std::nullopt;
            }
            info.size = entry.file_size();
            info.written = std::chrono::time_point_cast<std::chrono::system_clock::duration>(
                system_time_of(entry.last_write_time()));
        } catch (const std::filesystem::filesystem_error&) {
            return std::nullopt;
        }
        return info;
    }

    template <class Action>
    void explained(const std::string& activity, const Action& action) const {
        try {
            action();
        } catch (const std::system_error& error) {
            const std::error_code code = error.code();
            if (code == std::errc::operation_canceled) {
                throw Cancelled{"the call was stopped"};
            }
            const bool forbidden = code == std::errc::permission_denied || code == std::errc::operation_not_permitted;
            std::string message =
                activity + " the claim_check directory " + in_quotes(directory_) + " failed: " + code.message();
            if (forbidden) {
                message += "; give this user permission to use it";
            } else if (code == std::errc::no_such_file_or_directory) {
                message += "; senders and receivers must all have it mounted";
            }
            throw StoreError{message, {.retryable = !forbidden}};
        }
    }

    std::string directory_;
    std::filesystem::path path_ = platform::to_path(directory_);
    std::atomic<bool> has_existed_{false};
};

} // namespace

std::shared_ptr<BlobStore> open_directory_store(std::string directory) {
    return std::make_shared<DirectoryStore>(std::move(directory));
}

} // namespace consoomer::detail
