#pragma once

#include <pthread.h>

namespace consoomer::detail::platform {

inline void name_this_thread(const char* name) {
#ifdef __APPLE__
    pthread_setname_np(name);
#else
    pthread_setname_np(pthread_self(), name);
#endif
}

} // namespace consoomer::detail::platform
