#pragma once

#include "event_loop.hpp"

#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace consoomer::detail {

struct Address {
    sockaddr_storage storage{};
    socklen_t size = 0;
};

/// One name lookup, on a thread of its own, since `getaddrinfo` cannot be cancelled: a stuck one is left behind.
/// For use on the loop; the callback does not run once the object is destroyed.
class Lookup {
public:
    /// Gets at least one address, or else the reason why not.
    using Done = std::function<void(std::vector<Address>, const std::string& error)>;

    Lookup(EventLoop& loop, const std::string& host, std::uint16_t port, Done done);
    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;
    ~Lookup();

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace consoomer::detail
