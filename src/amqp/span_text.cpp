#include <consoomer/detail/span_text.hpp>

#include "platform/type_name.hpp"
#include <consoomer/detail/text.hpp>

namespace consoomer::detail {

std::string span_text(std::string_view text) {
    constexpr std::size_t longest = 2048;
    return printable(text.substr(0, longest));
}

FailureText failure_text(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const std::exception& error) {
        return {.type = platform::type_name(typeid(error)), .message = span_text(error.what())};
    } catch (...) {
        return {.type = "_OTHER"};
    }
}

} // namespace consoomer::detail
