#pragma once

#include <atomic>

namespace consoomer::testing {

/// A program that links fake_resolver.cpp resolves only the loopback names, so that no query leaves the machine. A
/// lookup of "stuck.invalid" never ends, and counts here.
inline std::atomic<int> stuck_lookups{0};

} // namespace consoomer::testing
