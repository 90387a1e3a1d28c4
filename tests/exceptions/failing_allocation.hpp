#pragma once

#include <string>

namespace consoomer::testing {

/// While it lives, one `operator new` throws `std::bad_alloc`: the one that many after its start, counted over the
/// threads whose name begins with `thread`. The log's thread counts only if it is named in full. One at a time.
class FailingAllocation {
public:
    FailingAllocation(const char* thread, long after);
    FailingAllocation(const FailingAllocation&) = delete;
    FailingAllocation& operator=(const FailingAllocation&) = delete;
    ~FailingAllocation();

    [[nodiscard]] bool happened() const;
    /// The allocations that those threads have made.
    [[nodiscard]] long counted() const;

private:
    long after_;
};

} // namespace consoomer::testing
