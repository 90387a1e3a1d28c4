#pragma once

#include "amqp/io/transport_core.hpp"
#include "declarer.hpp"

#include <consoomer/detail/topology/delay_cache.hpp>
#include <consoomer/detail/topology/delay_preparation.hpp>

#include <functional>
#include <optional>
#include <set>
#include <string>

namespace consoomer::detail {

/// Declares what delayed messages need, as they come. For use on the loop.
class DelayDeclarer {
public:
    using Done = std::function<void(const std::optional<ErrorValue>&)>;

    DelayDeclarer(TransportCore& core, const DelayPlan& plan);

    /// True if a message can take `route` now, for which it completes the `headers`. Otherwise `done` follows, unless
    /// `reset` comes first.
    bool prepare(const DelayRoute& route, Headers& headers, Clock::time_point now, const Done& done);
    [[nodiscard]] bool busy() const noexcept { return declarer_.has_value(); }
    /// Whether `prepare` should wait until nothing is in flight.
    [[nodiscard]] bool risks_connection() const noexcept { return cache_.risks_connection(); }

    /// Stops declaring, and forgets what has been declared, for when some of it may be gone.
    void reset();
    /// The same after a loss that its own declaration may have caused.
    void reset(const ErrorValue& loss);

private:
    void declare(DelayPreparation& preparation, const Done& done);
    void on_declared(DelayPreparation& preparation, std::optional<ErrorValue> failure, const Done& done);
    void count_queue(const std::string& name);

    TransportCore* core_;
    const DelayPlan* plan_;
    DelayCache cache_;
    std::optional<DelayPreparation> preparation_;
    std::optional<Declarer> declarer_;
    /// The first queues, until there are so many that the ladder is worth a mention.
    std::set<std::string> first_queues_;
};

} // namespace consoomer::detail
