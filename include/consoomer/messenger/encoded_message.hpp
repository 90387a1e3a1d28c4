#pragma once

#include <consoomer/envelope.hpp>

#include <string>
#include <vector>

namespace consoomer::messenger {

/// What a dispatch would send, as `Bus::encode` gives it.
struct EncodedMessage {
    struct Copy {
        std::string transport{};
        /// In that transport's format, with its stamps. `Bus::send` takes it.
        Envelope envelope{};
    };

    /// One for each transport of the route. None if a middleware has dropped the message.
    std::vector<Copy> copies{};
};

} // namespace consoomer::messenger
