#pragma once

#include <consoomer/export.hpp>

#include <memory>
#include <stop_token>

namespace consoomer {

/// While it lives, the first SIGTERM or SIGINT requests a stop on its token, and a second one ends the process in the
/// usual way. Its destructor puts the earlier signal handlers back.
///
/// On Windows, Ctrl-C and Ctrl-Break count as these signals. Closing the console and a shutdown request the stop too,
/// but the system then ends the process after a few seconds.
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
