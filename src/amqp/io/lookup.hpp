#pragma once

#include "event_loop.hpp"

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace consoomer::detail {

/// One name lookup, on a thread of its own, since `getaddrinfo` cannot be cancelled: a stuck one is left behind.
/// For use on the loop; the callback does not run once the object is destroyed.
class Lookup {
public:
    /// Gets at least one numeric address, or else the reason why not.
    using Done = std::function<void(std::vector<std::string>, const std::string& error)>;

    Lookup(EventLoop& loop, const std::string& host, Done done);
    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;
    ~Lookup();

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace consoomer::detail
