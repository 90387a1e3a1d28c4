#pragma once

#include <consoomer/detail/delay_plan.hpp>
#include <consoomer/detail/recent_names.hpp>
#include <consoomer/duration.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>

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
        for (unsigned level = levels_ + 1; level <= route.top_level; ++level) {
            plan_->add_level(steps, level);
        }
        if (route.top_level == 0 && queues_.find(route.waiting_queue) == nullptr) {
            plan_->add_waiting_queue(steps, route, queue_name);
        }
        if (route.top_level > 0 && !route.target_queue.empty()) {
            const Clock::time_point* bound = targets_.find(route.target_queue);
            if (bound == nullptr || now > *bound + binding_trusted_for) {
                plan_->add_way_to_queue(steps, route.target_queue);
            }
        }
        return steps;
    }

    /// Records that what `missing` named has been declared.
    void declared(const DelayRoute& route, const std::string& queue_name, Clock::time_point now) {
        has_exit_ = has_exit_ || plan_->uses_exit(route);
        has_way_to_exchange_ = has_way_to_exchange_ || route.target_queue.empty();
        levels_ = std::max(levels_, route.top_level);
        if (route.top_level == 0) {
            queues_.put(route.waiting_queue, queue_name);
        } else if (!route.target_queue.empty()) {
            targets_.put(route.target_queue, now);
        }
    }

    /// The name that the route's queue was declared under, or else its usual one.
    [[nodiscard]] const std::string& queue_name(const DelayRoute& route) {
        const std::string* name = queues_.find(route.waiting_queue);
        return name != nullptr ? *name : route.waiting_queue;
    }

    void clear() {
        has_exit_ = false;
        has_way_to_exchange_ = false;
        levels_ = 0;
        queues_.clear();
        targets_.clear();
    }

private:
    const DelayPlan* plan_;
    bool has_exit_ = false;
    bool has_way_to_exchange_ = false;
    unsigned levels_ = 0;
    RecentNames<std::string> queues_;
    RecentNames<Clock::time_point> targets_;
};

} // namespace consoomer::detail
