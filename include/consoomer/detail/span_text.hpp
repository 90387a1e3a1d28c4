#pragma once

#include <consoomer/export.hpp>

#include <exception>
#include <string>
#include <string_view>

namespace consoomer::detail {

/// `text` as printable UTF-8 of a bounded length. A collector refuses a whole batch for one string that is not UTF-8.
CONSOOMER_API std::string span_text(std::string_view text);

struct FailureText {
    /// The exception's C++ type, or `_OTHER` if it is no `std::exception`.
    std::string type{};
    std::string message{};
};

/// `failure` must not be null.
CONSOOMER_API FailureText failure_text(const std::exception_ptr& failure);

} // namespace consoomer::detail
