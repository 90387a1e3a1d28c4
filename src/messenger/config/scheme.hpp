#pragma once

#include "amqp/config/dsn_text.hpp"

#include <string>
#include <string_view>

namespace consoomer::detail::messaging {

/// In lower case. Empty unless it looks like a scheme, since what else a DSN starts with may be a password.
inline std::string scheme_of(std::string_view text) {
    text = dsn::trimmed(text);
    const std::string scheme = dsn::lower_case(text.substr(0, text.find("://")));
    const bool plain = scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") == std::string::npos;
    return plain && scheme.size() < text.size() ? scheme : std::string{};
}

} // namespace consoomer::detail::messaging
