#include "platform/large_stack.hpp"

#include "thread_name.hpp"

#include <pthread.h>

#include <array>
#include <future>

namespace consoomer::detail::platform {

void run_on_large_stack(const std::function<void()>& run) {
    std::array<char, 64> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    using Task = std::packaged_task<void()>;
    Task task{[&] {
        name_this_thread(name.data());
        run();
    }};
    const auto perform = [](void* its_task) -> void* {
        (*static_cast<Task*>(its_task))();
        return nullptr;
    };

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    std::size_t usual = 0;
    pthread_attr_getstacksize(&attributes, &usual);
    pthread_t thread{};
    const bool started = usual < enough_stack && pthread_attr_setstacksize(&attributes, large_stack) == 0 &&
                         pthread_create(&thread, &attributes, perform, &task) == 0;
    pthread_attr_destroy(&attributes);
    if (started) {
        pthread_join(thread, nullptr);
        task.get_future().get();
    } else {
        run();
    }
}

} // namespace consoomer::detail::platform
