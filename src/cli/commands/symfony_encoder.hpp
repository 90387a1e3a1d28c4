#pragma once

#include "target.hpp"

namespace consoomer::cli {

/// Makes the messages of `send` for a transport on which PHP would refuse a JSON body as it is: one in PHP's own
/// format, or one that signs every message.
class SymfonyEncoder {
public:
    /// Nothing for any other target. `model` is all of a message but its body, and its `type` header names the class.
    static std::optional<SymfonyEncoder> if_needed(Resolver& resolver, const Target& target, const Envelope& model);

    /// Throws `InvalidArgument` for a body that PHP would delete.
    [[nodiscard]] Envelope encode(std::string body) const;

private:
    SymfonyEncoder(const messenger::Bus& bus, std::string transport, Envelope model);

    messenger::Bus bus_;
    std::string transport_;
    Envelope model_;
    /// Why the model's `type` header names no class; empty if it does.
    std::string wrong_type_;
};

} // namespace consoomer::cli
