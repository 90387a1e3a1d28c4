#include "platform/large_stack.hpp"

#include "win32.hpp"

#include <process.h>

#include <future>

namespace consoomer::detail::platform {

void run_on_large_stack(const std::function<void()>& run) {
    using Task = std::packaged_task<void()>;
    struct Entry {
        static unsigned WINAPI perform(void* its_task) {
            (*static_cast<Task*>(its_task))();
            return 0;
        }
    };
    Task task{[&run] { run(); }};

    // Every thread gets the size that the program was linked with, and MSVC's default is 1 MiB.
    ULONG_PTR low = 0;
    ULONG_PTR high = 0;
    GetCurrentThreadStackLimits(&low, &high);
    OwnedHandle thread;
    if (high - low < enough_stack) {
        thread.reset(reinterpret_cast<HANDLE>(_beginthreadex(nullptr, unsigned{large_stack}, Entry::perform, &task,
                                                             STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr)));
    }
    if (thread) {
        WaitForSingleObject(thread.get(), INFINITE);
        task.get_future().get();
    } else {
        run();
    }
}

} // namespace consoomer::detail::platform
