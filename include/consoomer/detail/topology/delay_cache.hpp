#pragma once

#include <consoomer/detail/topology/delay_plan.hpp>
#include <consoomer/detail/topology/recent_names.hpp>
#include <consoomer/duration.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace consoomer::detail {

/// Which parts of the delay topology a sender has declared.
class DelayCache {
public:
    /// The ladder's binding to a queue goes when that queue is deleted, and nothing would tell us.
    static constexpr Duration binding_trusted_for = std::chrono::seconds{1};

    DelayCache(const DelayPlan& plan, std::size_t capacity) : plan_{&plan}, queues_{capacity}, targets_{capacity} {}

    /// What must be declared before a message takes `route`, its queue going by `queue_name`.
    [[nodiscard]] Declarations missing(const DelayRoute& route, const std::string& queue_name, Clock::time_point now) {
        Declarations steps;
        if (plan_->uses_exit(route) && !has_exit_) {
            plan_->add_exit(steps);
        }
        if (route.target_queue.empty() && !has_way_to_exchange_) {
            plan_->add_way_to_exchange(steps);
        }
        for (unsigned level = levels_of(route) + 1; level <= route.top_level; ++level) {
            plan_->add_level(steps, level, route.high_priority);
        }
        if (route.top_level == 0 && queues_.find(key_of(route)) == nullptr) {
            plan_->add_waiting_queue(steps, route, queue_name);
        }
        if (route.top_level > 0 && !route.target_queue.empty()) {
            const Clock::time_point* bound = targets_.find(route.target_queue);
            if (bound == nullptr || now > *bound + binding_trusted_for) {
                plan_->add_way_to_queue(steps, route.target_queue);
            }
        }
        for (Declaration& step : steps) {
            step.durable = step.durable || (durable_queues_ && step.kind == Declaration::Kind::queue);
        }
        return steps;
    }

    /// Records that what `missing` named has been declared.
    void declared(const DelayRoute& route, const std::string& queue_name, Clock::time_point now) {
        has_exit_ = has_exit_ || plan_->uses_exit(route);
        has_way_to_exchange_ = has_way_to_exchange_ || route.target_queue.empty();
        levels_of(route) = (std::max)(levels_of(route), route.top_level);
        knows_durability_ = true;
        if (route.top_level == 0) {
            queues_.put(key_of(route), queue_name);
        } else if (!route.target_queue.empty()) {
            targets_.put(route.target_queue, now);
        }
    }

    /// The name that the route's queue was declared under, or else its usual one.
    [[nodiscard]] const std::string& queue_name(const DelayRoute& route) {
        const std::string* name = queues_.find(key_of(route));
        return name != nullptr ? *name : route.waiting_queue;
    }

    /// RabbitMQ 4.3 denies transient queues that are not exclusive, so there they are durable whatever the options say.
    /// True if this refusal shows that the other kind is needed.
    bool learn_durability(int reply_code, std::string_view message) {
        const auto says = [message](std::string_view words) { return message.find(words) != std::string_view::npos; };
        const bool denied = reply_code == 541 && says("transient_nonexcl_queues");
        if (!plan_->is_transient() || (!denied && (reply_code != 406 || !says("arg 'durable' for queue")))) {
            return false;
        }
        durable_queues_ = denied || !durable_queues_;
        return true;
    }

    /// Whether the next declaration may be denied, for which the broker closes the whole connection.
    [[nodiscard]] bool risks_connection() const noexcept { return plan_->is_transient() && !knows_durability_; }

    /// It keeps what it has learnt about durability.
    void clear() {
        has_exit_ = false;
        has_way_to_exchange_ = false;
        levels_ = 0;
        high_levels_ = 0;
        queues_.clear();
        targets_.clear();
    }

private:
    /// A queue is bound once for messages that pass a key's queue, and once for the others.
    static std::string key_of(const DelayRoute& route) {
        return route.waiting_queue + (route.key_queue.empty() ? "-" : "+");
    }
    unsigned& levels_of(const DelayRoute& route) { return route.high_priority ? high_levels_ : levels_; }

    const DelayPlan* plan_;
    bool has_exit_ = false;
    bool has_way_to_exchange_ = false;
    bool durable_queues_ = false;
    bool knows_durability_ = false;
    unsigned levels_ = 0;
    unsigned high_levels_ = 0;
    RecentNames<std::string> queues_;
    RecentNames<Clock::time_point> targets_;
};

} // namespace consoomer::detail
