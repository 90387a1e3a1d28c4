#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace consoomer::testing {

/// Changes this process's environment; `std::nullopt` removes the variable. No other thread may be reading it.
inline void set_variable(const char* name, const std::optional<std::string>& value) {
#ifdef _WIN32
    _putenv_s(name, value.value_or("").c_str());
#else
    static_cast<void>(value ? setenv(name, value->c_str(), 1) : unsetenv(name)); // NOLINT(concurrency-mt-unsafe)
#endif
}

} // namespace consoomer::testing
