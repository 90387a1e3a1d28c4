#pragma once

#include "target.hpp"

#include <string>
#include <vector>

namespace consoomer::cli {

/// Settings that work, but can cost messages or secrets. Each text says what can happen and what to change.
std::vector<std::string> risks_of(const Target& target);

} // namespace consoomer::cli
