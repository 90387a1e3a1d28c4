#include "platform/large_stack.hpp"

namespace consoomer::detail::platform {

// Every thread gets the size that the program was linked with, which is 1 MiB or more.
void run_on_large_stack(const std::function<void()>& run) {
    run();
}

} // namespace consoomer::detail::platform
