#include "platform/wakeup.hpp"

#include <consoomer/errors.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace consoomer::detail::platform {

Wakeup::Wakeup() : descriptor_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    if (descriptor_ < 0) {
        throw Error{"cannot open an eventfd: " + std::generic_category().message(errno), {.retryable = true}};
    }
}

Wakeup::~Wakeup() {
    close(descriptor_);
}

void Wakeup::signal() const noexcept {
    eventfd_write(descriptor_, 1);
}

Wakeup::Cause Wakeup::wait(Clock::time_point deadline, int socket, Until until) const {
    using std::chrono::milliseconds;
    const auto events = static_cast<short>(until == Until::readable ? POLLIN : POLLIN | POLLOUT);
    std::array<pollfd, 2> watched{
        {{.fd = socket, .events = events, .revents = 0}, {.fd = descriptor_, .events = POLLIN, .revents = 0}}};
    do {
        const auto left = std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours{1});
        if (poll(watched.data(), watched.size(), static_cast<int>(std::chrono::ceil<milliseconds>(left).count())) > 0) {
            if (watched[0].revents != 0) {
                return Cause::socket;
            }
            eventfd_t signals = 0;
            eventfd_read(descriptor_, &signals);
            return Cause::signal;
        }
    } while (Clock::now() < deadline);
    return Cause::deadline;
}

} // namespace consoomer::detail::platform
