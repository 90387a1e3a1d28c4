#include "lookup.hpp"

#include "common/thread.hpp"
#include "platform/network.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <cstring>
#include <mutex>
#include <system_error>

namespace consoomer::detail {

struct Lookup::State : std::enable_shared_from_this<State> {
    std::mutex mutex;
    /// Null once nobody waits. Changed on the loop, under the mutex.
    EventLoop* loop = nullptr;
    Done done;

    void resolve(const std::string& host, std::uint16_t port) {
        addrinfo hints{};
        hints.ai_socktype = SOCK_STREAM;
        hints.ai_flags = AI_NUMERICSERV;
        addrinfo* found = nullptr;
        const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
        const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{found, freeaddrinfo};
        std::vector<Address> addresses;
        if (status == 0) {
            for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
                Address& address = addresses.emplace_back();
                address.size = entry->ai_addrlen;
                std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
            }
        }
        report(std::move(addresses), status == 0 ? "" : gai_strerror(status));
    }

    void report(std::vector<Address> addresses, std::string error) {
        const std::lock_guard lock{mutex};
        if (loop != nullptr) {
            loop->post([self = shared_from_this(), addresses = std::move(addresses), error = std::move(error)] {
                if (self->loop != nullptr) {
                    self->done(addresses, error);
                }
            });
        }
    }
};

Lookup::Lookup(EventLoop& loop, const std::string& host, std::uint16_t port, Done done)
    : state_{std::make_shared<State>()} {
    state_->loop = &loop;
    state_->done = std::move(done);
    if (platform::is_ip_address(host)) {
        state_->resolve(host, port);
        return;
    }
    try {
        start_thread("consoomer-dns", loop.log(), [state = state_, host, port] {
            try {
                state->resolve(host, port);
            } catch (const std::exception& error) {
                state->report({}, error.what());
            }
        }).detach();
    } catch (const std::system_error& error) {
        state_->report({}, error.what());
    }
}

Lookup::~Lookup() {
    const std::lock_guard lock{state_->mutex};
    state_->loop = nullptr;
}

} // namespace consoomer::detail
