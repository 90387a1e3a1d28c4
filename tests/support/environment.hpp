#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace consoomer::testing {

#ifdef _WIN32
/// OpenSSL's DLL may use another C runtime than we do, which has its own copy of the environment.
void set_variable_for_dlls(const char* name, const std::string& value);
#endif

/// Changes this process's environment; `std::nullopt` removes the variable. No other thread may be reading it.
inline void set_variable(const char* name, const std::optional<std::string>& value) {
#ifdef _WIN32
    _putenv_s(name, value.value_or("").c_str());
    set_variable_for_dlls(name, value.value_or(""));
#else
    static_cast<void>(value ? setenv(name, value->c_str(), 1) : unsetenv(name)); // NOLINT(concurrency-mt-unsafe)
#endif
}

} // namespace consoomer::testing
