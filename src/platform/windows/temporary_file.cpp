#include "platform/temporary_file.hpp"

#include "win32.hpp"

#include <fcntl.h>
#include <io.h>
#include <share.h>
#include <sys/stat.h>

#include <cerrno>
#include <random>

namespace consoomer::detail::platform {

std::FILE* open_temporary_file() {
    const std::wstring folder = text_from([](wchar_t* buffer, DWORD size) { return GetTempPathW(size, buffer); });
    std::random_device random;
    const std::wstring path = folder + L"consoomer-" + std::to_wstring(random()) + L'-' + std::to_wstring(random());
    // It has a name, but nobody else can open it, and it goes when we close it or die.
    int descriptor = -1;
    errno = _wsopen_s(&descriptor, path.c_str(), _O_CREAT | _O_EXCL | _O_RDWR | _O_BINARY | _O_TEMPORARY | _O_NOINHERIT,
                      _SH_DENYRW, _S_IREAD | _S_IWRITE);
    return descriptor < 0 ? nullptr : _fdopen(descriptor, "w+b");
}

} // namespace consoomer::detail::platform
