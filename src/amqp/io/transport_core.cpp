#include "transport_core.hpp"

#include "amqp/store/claim_check.hpp"

namespace consoomer::detail {

TransportCore::TransportCore(Options validated)
    : options_{std::move(validated)},
      claim_check_{is_enabled(options_.claim_check) ? std::make_shared<const ClaimCheck>(options_) : nullptr} {
    if (options_.tls.enabled && !options_.tls.verify) {
        log_.warn("ssl_verify is off: anyone on the network can pose as the broker");
    } else if (options_.tls.enabled && options_.tls.cacert.empty()) {
        log_.warn("the broker's CA is not pinned, so every certificate authority that this system knows is trusted; "
                  "set ssl_cacert to trust only yours");
    }
}

void TransportCore::require_own_process() const {
    if (is_in_forked_child()) {
        throw Closed{"this transport belongs to the process that forked this one; make a new transport after fork()"};
    }
}

std::shared_ptr<Channel> TransportCore::open_channel(Direction direction, ChannelListener& listener) {
    health_.observe(direction);
    return session_->connection(direction).open_channel(
        listener, {options_.connection.rpc_timeout, options_.consume.max_body_bytes});
}

void TransportCore::disconnect(Clock::time_point deadline, const std::stop_token& stop) {
    loop().run([this] {
        health_.stop_observing();
        for (StoreThread& thread : store_threads_) {
            thread.cancel();
        }
    });
    session_->leave(deadline, stop);
    for (StoreThread& thread : store_threads_) {
        thread.await_idle(deadline, stop);
    }
}

} // namespace consoomer::detail
