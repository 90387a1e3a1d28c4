#pragma once

#include "background_call.hpp"

#include <functional>
#include <string>
#include <vector>

namespace consoomer::detail {

/// One name lookup, on a thread of its own, since `getaddrinfo` cannot be cancelled.
/// For use on the loop; the callback does not run once the object is destroyed.
class Lookup {
public:
    /// Gets at least one numeric address, or else the reason why not.
    using Done = std::function<void(std::vector<std::string>, const std::string& error)>;

    Lookup(EventLoop& loop, const std::string& host, const Done& done);

private:
    BackgroundCall call_;
};

} // namespace consoomer::detail
