#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <typeindex>

namespace consoomer::detail::platform {

/// The C++ name of a type, for people.
inline std::string type_name(std::type_index type) {
    const std::unique_ptr<char, void (*)(void*)> name{abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                      std::free};
    return name ? name.get() : type.name();
}

} // namespace consoomer::detail::platform
