#pragma once

#include "target.hpp"

namespace consoomer::cli {

/// Throws `InvalidArgument` if the application's serializer is PHP's own and the message is not in that format, or the
/// reverse. For commands that pass a message on as it is.
void require_format(std::optional<messenger::Format> application_format, const Envelope& message);

/// Makes the messages of `send` for a transport on which PHP would refuse a JSON body as it is: one in PHP's own
/// format, or one that signs every message.
class SymfonyEncoder {
public:
    /// Nothing for any other target. `model` is all of a message but its body, and its `type` header names the class.
    static std::optional<SymfonyEncoder> if_needed(Resolver& resolver, const Target& target, const Envelope& model);

    /// Throws `InvalidArgument` for a body that PHP would delete.
    [[nodiscard]] Envelope encode(std::string body) const;

    /// False if nothing shows that PHP reads the transport: a lone file names no serializer for it, and no more.
    [[nodiscard]] bool is_required() const { return is_required_; }

private:
    SymfonyEncoder(const messenger::Bus& bus, const std::string& transport, Envelope model, bool is_required);

    messenger::Bus bus_;
    Envelope model_;
    bool is_required_;
    /// Why the model names no class; empty if it does.
    std::string no_class_;
};

} // namespace consoomer::cli
