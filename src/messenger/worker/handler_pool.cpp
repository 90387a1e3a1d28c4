#include "handler_pool.hpp"

#include "deadlines.hpp"

#include "common/thread.hpp"
#include "platform/large_stack.hpp"
#include "platform/signal_mask.hpp"

#include <algorithm>

namespace consoomer::detail::messaging {

namespace {

/// In real time. A handler that heeds `abandoned` ends within it, and so never runs beside a replacement.
constexpr Duration replacement_grace = std::chrono::milliseconds{250};

} // namespace

HandlerPool::~HandlerPool() {
    for (Member& member : members_) {
        member.thread.join();
    }
}

void HandlerPool::start() {
    for (std::size_t count = 0; count < worker_.options.threads; ++count) {
        start_one();
    }
}

void HandlerPool::start_one() {
    // Handlers are the program's code, and the processes that they start inherit their thread's mask.
    const std::function<void()> adopt_signal_mask = platform::capture_signal_mask();
    const std::lock_guard lock{mutex_};
    Member& member = members_.emplace_back();
    ++at_work_;
    try {
        member.thread = start_thread("consoomer-work", worker_.bus->log(), [this, &member, adopt_signal_mask] {
            platform::run_on_large_stack([&] {
                adopt_signal_mask();
                work_(member.slot);
            });
            member.ended = true;
            --at_work_;
            ended_.notify_all();
        });
    } catch (...) {
        --at_work_;
        members_.pop_back();
        throw;
    }
}

void HandlerPool::remove_ended() {
    for (auto next = members_.begin(); next != members_.end();) {
        const auto member = next++;
        if (member->ended) {
            member->thread.join();
            const std::lock_guard lock{mutex_};
            members_.erase(member);
        }
    }
}

std::optional<Clock::time_point> HandlerPool::replace_stuck() {
    remove_ended();
    std::optional<Clock::time_point> next;
    for (Member& member : members_) {
        const auto since = member.slot.stuck_since();
        if (!since || member.slot.retired() ||
            members_.size() >= worker_.options.threads + worker_.options.spare_threads) {
            continue;
        }
        if (const Clock::time_point due = *since + replacement_grace; Clock::now() < due) {
            next = earlier_of(next, due);
        } else if (member.slot.retire()) {
            start_one();
        }
    }
    return next;
}

void HandlerPool::for_each_slot(const std::function<void(HandlerSlot&)>& visit) {
    const std::lock_guard lock{mutex_};
    visit(callers_slot_);
    for (Member& member : members_) {
        visit(member.slot);
    }
}

std::size_t HandlerPool::stuck() {
    std::size_t count = 0;
    for_each_slot([&count](const HandlerSlot& slot) { count += slot.stuck_since() ? 1U : 0U; });
    return count;
}

Duration HandlerPool::longest_run() {
    Duration longest{0};
    for_each_slot([&longest](const HandlerSlot& slot) { longest = std::max(longest, slot.untimed_run()); });
    return longest;
}

bool HandlerPool::is_done() {
    const std::lock_guard lock{mutex_};
    return std::ranges::all_of(members_,
                               [](const Member& member) { return member.ended || member.slot.stuck_since(); });
}

} // namespace consoomer::detail::messaging
