#pragma once

#include <utility>

namespace consoomer::detail {

/// Calls a function, which must not throw, however its scope ends.
template <class Function>
class ScopeExit {
public:
    explicit ScopeExit(Function function) : function_{std::move(function)} {}
    ScopeExit(const ScopeExit&) = delete;
    ScopeExit& operator=(const ScopeExit&) = delete;
    ~ScopeExit() { function_(); }

private:
    Function function_;
};

} // namespace consoomer::detail
