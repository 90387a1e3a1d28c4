// Linked into a program on Linux, this gives its threads the stack that they get on macOS. The main one keeps its own.

#include <pthread.h>

namespace {

[[gnu::constructor]] void shrink_stacks() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 * 1024);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

} // namespace
