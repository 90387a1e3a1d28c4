#pragma once

#include <consoomer/detail/topology/delay_cache.hpp>
#include <consoomer/detail/topology/delay_plan.hpp>
#include <consoomer/duration.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail {

/// The declarations that one delay route still needs, and what to try instead when the broker refuses one.
class DelayPreparation {
public:
    /// What to do if the user may not declare.
    enum class WithoutRights { fail, use_existing };

    DelayPreparation(const DelayPlan& plan, DelayCache& cache, DelayRoute route, WithoutRights without_rights,
                     Clock::time_point now)
        : plan_{&plan}, cache_{&cache}, route_{std::move(route)}, queue_name_{cache.queue_name(route_)},
          without_rights_{without_rights}, steps_{cache.missing(route_, queue_name_, now)} {}

    [[nodiscard]] const Declarations& steps() const noexcept { return steps_; }
    /// Empty on the ladder.
    [[nodiscard]] const std::string& queue_name() const noexcept { return queue_name_; }
    /// The 403 after which the steps only look for what exists; empty before.
    [[nodiscard]] const std::string& lacking_right() const noexcept { return lacking_right_; }

    /// After a refusal whose `message` starts by describing its step. True if `steps()` are now worth another try.
    bool adapt(int reply_code, std::string_view message, Clock::time_point now) {
        if (reply_code == 403) {
            return skip_lookup(message) || use_existing(message);
        }
        // `consoomer prune` may have deleted the queue between its declaration and its binding.
        if (reply_code == 404 && message.starts_with("binding queue") && !std::exchange(lost_a_queue_, true)) {
            return true;
        }
        if (is_name_taken(reply_code, message)) {
            queue_name_ = plan_->other_name(queue_name_);
        } else if (changed_durability_ || !cache_->learn_durability(reply_code, message)) {
            return false;
        } else {
            changed_durability_ = true;
        }
        steps_ = cache_->missing(route_, queue_name_, now);
        return true;
    }

    /// After all the steps have succeeded.
    void finish(Clock::time_point now) { cache_->declared(route_, queue_name_, now); }

private:
    /// The queue exists, and leads to the exit exchange of another of our transports.
    [[nodiscard]] bool is_name_taken(int reply_code, std::string_view message) const {
        return reply_code == 406 && !queue_name_.empty() && queue_name_ == route_.waiting_queue &&
               message.find("'x-dead-letter-exchange'") != std::string_view::npos &&
               message.find(".out'", message.find("but current is")) != std::string_view::npos;
    }

    /// From RabbitMQ 4.2.6 on, a lookup takes a right too.
    bool skip_lookup(std::string_view message) {
        return std::erase_if(steps_, [message](const Declaration& step) {
                   return step.passive && message.starts_with(describe(step));
               }) > 0;
    }

    bool use_existing(std::string_view message) {
        if (without_rights_ == WithoutRights::fail || !lacking_right_.empty()) {
            return false;
        }
        lacking_right_ = message;
        steps_ = plan_->checks_of_existing(route_, queue_name_);
        return true;
    }

    const DelayPlan* plan_;
    DelayCache* cache_;
    DelayRoute route_;
    std::string queue_name_;
    WithoutRights without_rights_;
    Declarations steps_;
    std::string lacking_right_;
    bool changed_durability_ = false;
    bool lost_a_queue_ = false;
};

} // namespace consoomer::detail
