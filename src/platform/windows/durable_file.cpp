#include "platform/durable_file.hpp"

#include "win32.hpp"

#include <algorithm>

namespace consoomer::detail::platform {

namespace {

/// Between two looks at the stop token.
constexpr std::size_t file_chunk = std::size_t{4} << 20U;

void require_success(BOOL succeeded) {
    if (!succeeded) {
        throw std::system_error{win32_error()};
    }
}

/// In the form that Windows takes literally: it may be long, and a name such as NUL or COM1 is no device.
std::wstring literal_path(const std::string& directory, const std::string& name) {
    std::wstring full = text_from([given = widen(directory)](wchar_t* buffer, DWORD size) {
        return GetFullPathNameW(given.c_str(), size, buffer, nullptr);
    });
    require_success(!full.empty());
    if (!full.starts_with(LR"(\\?\)")) {
        full = full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
    }
    return full + (full.ends_with(L'\\') ? L"" : L"\\") + widen(name);
}

/// Calls `transfer(offset, count, &moved)` until `size` bytes have moved or none does, and says how many have.
template <class Transfer>
std::size_t in_chunks(std::size_t size, const std::stop_token& stop, Transfer transfer) {
    std::size_t done = 0;
    for (DWORD moved = 1; done < size && moved > 0; done += moved) {
        if (stop.stop_requested()) {
            throw std::system_error{std::make_error_code(std::errc::operation_canceled)};
        }
        require_success(transfer(done, static_cast<DWORD>(std::min(size - done, file_chunk)), &moved));
    }
    return done;
}

} // namespace

void write_durably(const std::string& directory, const std::string& name, const std::string& draft,
                   std::string_view bytes, const std::stop_token& stop) {
    const std::wstring from = literal_path(directory, draft);
    const std::wstring to = literal_path(directory, name);
    OwnedHandle file = own(CreateFileW(from.c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                                       CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr));
    require_success(file != nullptr);
    try {
        const std::size_t written = in_chunks(bytes.size(), stop, [&](std::size_t offset, DWORD count, DWORD* moved) {
            return WriteFile(file.get(), bytes.data() + offset, count, moved, nullptr);
        });
        if (written < bytes.size()) {
            throw std::system_error{std::make_error_code(std::errc::io_error)};
        }
        require_success(FlushFileBuffers(file.get()));
        file.reset();
        require_success(MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH));
    } catch (const std::system_error&) {
        file.reset();
        DeleteFileW(from.c_str());
        throw;
    }
}

std::optional<std::string> read_regular_file(const std::string& directory, const std::string& name, std::size_t limit,
                                             const std::stop_token& stop) {
    const std::wstring path = literal_path(directory, name);
    // With these flags a link and a folder open as themselves, and can be told from a file.
    const OwnedHandle file =
        own(CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                        OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS, nullptr));
    if (!file && GetLastError() == ERROR_FILE_NOT_FOUND) { // a missing directory has another code
        return std::nullopt;
    }
    BY_HANDLE_FILE_INFORMATION status{};
    require_success(file && GetFileInformationByHandle(file.get(), &status));
    if (GetFileType(file.get()) != FILE_TYPE_DISK || (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
        return std::nullopt;
    }
    OwnedHandle content;
    if ((status.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0) {
        // Not only a link is marked so, but also a file that a server has deduplicated. That one must be opened as
        // usual.
        FILE_ATTRIBUTE_TAG_INFO kind{};
        require_success(GetFileInformationByHandleEx(file.get(), FileAttributeTagInfo, &kind, sizeof kind));
        if (IsReparseTagNameSurrogate(kind.ReparseTag)) {
            return std::nullopt;
        }
        content = own(ReOpenFile(file.get(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0));
        require_success(content != nullptr);
    }
    const std::uint64_t size = (std::uint64_t{status.nFileSizeHigh} << 32U) | status.nFileSizeLow;
    std::string bytes(static_cast<std::size_t>(std::min<std::uint64_t>(size, limit)), '\0');
    bytes.resize(in_chunks(bytes.size(), stop, [&](std::size_t offset, DWORD count, DWORD* moved) {
        return ReadFile((content ? content : file).get(), bytes.data() + offset, count, moved, nullptr);
    }));
    return bytes;
}

} // namespace consoomer::detail::platform
