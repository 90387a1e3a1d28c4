#include "transport_core.hpp"

namespace consoomer::detail {

TransportCore::TransportCore(Options validated) : options_{std::move(validated)} {
    if (options_.tls.enabled && !options_.tls.verify) {
        log_.warn("ssl_verify is off: anyone on the network can pose as the broker");
    } else if (options_.tls.enabled && options_.tls.cacert.empty()) {
        log_.warn("the broker's CA is not pinned, so any CA of the system store is trusted; set ssl_cacert to pin it");
    }
}

void TransportCore::require_own_process() const {
    if (is_in_forked_child()) {
        throw Closed{"this transport belongs to the process that forked this one; make a new transport here"};
    }
}

std::shared_ptr<Channel> TransportCore::open_channel(Direction direction, ChannelListener& listener) {
    health_.observe(direction);
    return session_->connection(direction).open_channel(
        listener, {options_.connection.rpc_timeout, options_.consume.max_body_bytes});
}

void TransportCore::disconnect(Clock::time_point deadline, const std::stop_token& stop) {
    loop().run([this] { health_.stop_observing(); });
    session_->leave(deadline, stop);
}

} // namespace consoomer::detail
