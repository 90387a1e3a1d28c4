#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/config.hpp>

// The signatures of Symfony's SigningSerializer.
namespace consoomer::detail::messaging {

enum class Signature {
    absent,
    /// There is one, and no secret to check it with.
    unchecked,
    wrong,
    /// The first scheme, which covers the body alone.
    of_body,
    /// The second, which also covers the type and the stamps in headers.
    of_message,
};

Signature check_signature(const Envelope& envelope, const messenger::Signing& signing);

/// Whether its signer says that it did not know where the message came from.
bool is_signed_as_unverified(const Headers& headers);

/// In the scheme `of_body` or `of_message`. `signing` must have a secret.
void sign(Content& content, const messenger::Signing& signing, Signature scheme);

/// Signs what was made of `original`, if the signature of that is right. Where every message needs a signature, one
/// that had none is signed as unverified. A wrong or unchecked signature is left as it is.
void sign_again(Content& content, const Envelope& original, const messenger::Signing& signing);

/// Whether `original` has a signature, and `content` differs from it in what that covers.
bool breaks_signature(const Content& content, const Envelope& original);

} // namespace consoomer::detail::messaging
