#include "platform/cli/arguments.hpp"

#include "platform/windows/win32.hpp"

#include <shellapi.h>

namespace consoomer::detail::platform {

std::vector<std::string> program_arguments(int count, char** /*words*/) {
    const std::unique_ptr<wchar_t*, decltype(&LocalFree)> words{CommandLineToArgvW(GetCommandLineW(), &count),
                                                                LocalFree};
    std::vector<std::string> arguments;
    for (int i = 1; words && i < count; ++i) {
        arguments.push_back(narrow(words.get()[i]));
    }
    return arguments;
}

} // namespace consoomer::detail::platform
