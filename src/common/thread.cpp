#include "thread.hpp"

#include "platform/thread.hpp"

namespace consoomer::detail {

std::thread start_thread(const char* name, Log log, std::function<void()> run) {
    return platform::spawn_thread(name, [name, log = std::move(log), run = std::move(run)] {
        try {
            run();
        } catch (...) {
            log.current_exception(name);
        }
    });
}

} // namespace consoomer::detail
