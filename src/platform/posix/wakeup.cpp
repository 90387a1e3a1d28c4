#include "platform/wakeup.hpp"

#include "pipe.hpp"
#include <consoomer/errors.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include <poll.h>
#include <unistd.h>
#ifdef CONSOOMER_LINUX_CALLS
#include <sys/eventfd.h>
#endif

namespace consoomer::detail::platform {

Wakeup::Wakeup() {
#ifdef CONSOOMER_LINUX_CALLS
    descriptor_ = signal_descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
#else
    if (std::array<int, 2> ends{}; open_pipe(ends, O_NONBLOCK)) {
        descriptor_ = ends[0];
        signal_descriptor_ = ends[1];
    }
#endif
    if (descriptor_ < 0) {
        throw Error{"cannot open a descriptor to wake a thread with: " + std::generic_category().message(errno),
                    {.retryable = true}};
    }
}

Wakeup::~Wakeup() {
    if (signal_descriptor_ != descriptor_) {
        close(signal_descriptor_);
    }
    close(descriptor_);
}

void Wakeup::signal() const noexcept {
    // It fails only on a full pipe, which wakes the reader already.
    const std::uint64_t one = 1;
    [[maybe_unused]] const ssize_t written = write(signal_descriptor_, &one, sizeof one);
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
            std::array<char, 256> signals{};
            while (read(descriptor_, signals.data(), signals.size()) == std::ssize(signals)) {
            }
            return Cause::signal;
        }
    } while (Clock::now() < deadline);
    return Cause::deadline;
}

} // namespace consoomer::detail::platform
