#pragma once

#include <optional>
#include <string>
#include <string_view>

// The broker's ways of matching names and keys.
namespace consoomer::cli {

/// Whether a policy's or a right's regular expression finds something in `name`. Nothing if we cannot read it.
std::optional<bool> pattern_matches(const std::string& pattern, const std::string& name);

/// A regular expression that stands for `text` alone.
std::string literal_pattern(std::string_view text);

/// Whether a binding of such an exchange takes a routing key. Nothing if the type does not route by key alone.
std::optional<bool> binding_takes(std::string_view exchange_type, std::string_view binding_key,
                                  std::string_view routing_key);

} // namespace consoomer::cli
