#pragma once

#include <consoomer/envelope.hpp>

#include <string>
#include <vector>

namespace consoomer::messenger {

/// The result of `Bus::encode`: what a dispatch would send.
struct EncodedMessage {
    /// The message as one transport would get it.
    struct Copy {
        std::string transport{};
        /// It is in that transport's format and has its stamps, so you can pass it to `Bus::send`.
        Envelope envelope{};
    };

    /// One copy for each transport of the route. There is none if a middleware dropped the message.
    std::vector<Copy> copies{};
};

} // namespace consoomer::messenger
