#include "lookup.hpp"

#include "event_loop_impl.hpp"
#include "platform/network.hpp"

#include <asio/ip/tcp.hpp>

namespace consoomer::detail {

struct Lookup::State : std::enable_shared_from_this<State> {
    std::mutex mutex;
    /// Null once nobody waits. Changed on the loop, under the mutex.
    EventLoop* loop = nullptr;
    Done done;

    void resolve(const std::string& host) try {
        // The loop's own resolver would have to wait for a stuck lookup when it shuts down.
        asio::io_context context;
        std::vector<std::string> addresses;
        for (const auto& entry :
             asio::ip::basic_resolver<asio::ip::tcp, asio::io_context::executor_type>{context}.resolve(host, "0")) {
            addresses.push_back(entry.endpoint().address().to_string());
        }
        report(std::move(addresses), "");
    } catch (const std::exception& error) {
        report({}, error.what());
    }

    void report(std::vector<std::string> addresses, std::string error) {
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

Lookup::Lookup(EventLoop& loop, const std::string& host, Done done) : state_{std::make_shared<State>()} {
    state_->loop = &loop;
    state_->done = std::move(done);
    if (platform::is_ip_address(host)) {
        state_->report({host}, "");
        return;
    }
    try {
        start_thread("consoomer-dns", loop.log(), [state = state_, host] { state->resolve(host); }).detach();
    } catch (const std::system_error& error) {
        state_->report({}, error.what());
    }
}

Lookup::~Lookup() {
    const std::lock_guard lock{state_->mutex};
    state_->loop = nullptr;
}

} // namespace consoomer::detail
