#pragma once

#include <consoomer/export.hpp>

#include <memory>
#include <stop_token>

namespace consoomer {

/// While it lives, the first SIGTERM or SIGINT requests a stop on its token, and a second one ends the process in the
/// usual way. Its destructor puts the earlier signal handlers back.
class CONSOOMER_API StopOnSignal {
public:
    /// Throws `InvalidArgument` if another one is alive: share its token instead.
    StopOnSignal();
    StopOnSignal(const StopOnSignal&) = delete;
    StopOnSignal& operator=(const StopOnSignal&) = delete;
    ~StopOnSignal();

    [[nodiscard]] std::stop_token token() const noexcept;

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace consoomer
