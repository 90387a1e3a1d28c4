#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace consoomer::testing {

/// Puts a message into `queue` whose one header is that many arrays, one inside the other. The bytes are written out
/// here, since encoders recurse.
void publish_nested(std::uint16_t port, const std::string& queue, const std::string& body, std::size_t depth);

} // namespace consoomer::testing
