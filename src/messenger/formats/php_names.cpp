#include "php_names.hpp"

#include "messenger/config/routing.hpp"
#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

bool is_class_name(std::string_view given) {
    const std::string_view name = unrooted(given);
    bool at_start = true;
    for (const char c : name) {
        const bool letter =
            (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
        if (!letter && (at_start || (c != '\\' && (c < '0' || c > '9')))) {
            return false;
        }
        at_start = c == '\\';
    }
    return !at_start && is_utf8(name);
}

bool is_identifier(std::string_view name) {
    return is_class_name(name) && name.find('\\') == std::string_view::npos;
}

bool is_uuid_library_class(std::string_view name) {
    return name.starts_with(R"(Symfony\Component\Uid\)") || name.starts_with(R"(Ramsey\Uuid\)");
}

std::string checked_class_name(std::string_view given) {
    if (!is_class_name(given)) {
        throw InvalidArgument{in_quotes(given) + R"( is not a PHP class name; in C++ write "App\\Message\\Name")" +
                              ", or give the transport another format"};
    }
    return std::string{unrooted(given)};
}

std::string checked_type_header(std::string_view given) {
    const bool is_word = is_identifier(given.substr(0, 1)) && given.size() <= longest_name &&
                         std::ranges::all_of(given, [](char c) { return c > ' ' && c <= '~' && c != '\\'; });
    const bool has_wrong_slashes =
        is_word && given.front() >= 'A' && given.front() <= 'Z' && given.find('/') != std::string_view::npos;
    return is_word && !has_wrong_slashes ? std::string{given} : checked_class_name(given);
}

} // namespace consoomer::detail::messaging
