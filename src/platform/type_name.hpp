#pragma once

#ifndef _MSC_VER
#include <cxxabi.h>
#endif

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <typeindex>

namespace consoomer::detail::platform {

/// The C++ name of a type, for people.
inline std::string type_name(std::type_index type) {
#ifdef _MSC_VER
    // It is readable already, but begins with a keyword.
    const std::string_view name = type.name();
    const bool has_keyword = name.starts_with("class ") || name.starts_with("struct ");
    return std::string{has_keyword ? name.substr(name.find(' ') + 1) : name};
#else
    const std::unique_ptr<char, void (*)(void*)> name{abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                      std::free};
    return name ? name.get() : type.name();
#endif
}

} // namespace consoomer::detail::platform
