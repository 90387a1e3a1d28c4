#include "backlog.hpp"

#include "deadlines.hpp"

#include <algorithm>
#include <iterator>

namespace consoomer::detail::messaging {

Backlog::Backlog(const std::vector<HandlerPolicy*>& policies) {
    for (HandlerPolicy* policy : policies) {
        groups_.push_back({.policy = policy});
    }
}

bool Backlog::can_join(const Key& key, const Job& follower) {
    return key.batch_group == follower.group && !follower.alone;
}

void Backlog::add(Job job) {
    job.sequence = ++arrivals_;
    enqueue(std::move(job));
}

void Backlog::enqueue(Job job) {
    ++waiting_;
    if (job.key) {
        const auto [found, is_first] = keys_.try_emplace(*job.key);
        if (Key& key = found->second; !is_first) {
            if (key.joinable == key.followers.size() && can_join(key, job)) {
                ++key.joinable;
                ++groups_[job.group].available;
            }
            key.followers.push_back(std::move(job));
            return;
        }
    }
    offer(std::move(job));
}

/// For a job that nothing of its key is ahead of.
void Backlog::offer(Job job) {
    if (const auto time = job.not_before) {
        delayed_.emplace(*time, std::move(job));
        return;
    }
    Group& group = groups_[job.group];
    ++group.available;
    if (job.key && !job.alone && group.policy->batch.size > 1) {
        Key& key = keys_.at(*job.key);
        key.batch_group = job.group;
        const auto other =
            std::ranges::find_if_not(key.followers, [&key](const Job& next) { return can_join(key, next); });
        key.joinable = static_cast<std::size_t>(std::distance(key.followers.begin(), other));
        group.available += key.joinable;
    }
    const std::pair place{job.rank, job.sequence};
    group.ready.emplace(place, std::move(job));
}

std::optional<Clock::time_point> Backlog::due(const Group& group) const {
    const HandlerPolicy& policy = *group.policy;
    const std::size_t most_calls = policy.options.max_concurrency;
    if (group.ready.empty() || (most_calls > 0 && group.calls >= most_calls)) {
        return std::nullopt;
    }
    const Job& first = group.ready.begin()->second;
    const bool lingers = expects_more_ && !first.alone && group.available < policy.batch.size;
    return std::max(policy.limiter.free_at(),
                    lingers ? deadline_after(policy.batch.linger, first.arrived) : Clock::time_point::min());
}

bool Backlog::take(Clock::time_point now, std::vector<Job>& call) {
    while (!delayed_.empty() && delayed_.begin()->first <= now) {
        auto node = delayed_.extract(delayed_.begin());
        node.mapped().not_before.reset();
        offer(std::move(node.mapped()));
    }
    Group* chosen = nullptr;
    for (Group& group : groups_) {
        const auto time = due(group);
        if (time && *time <= now && (chosen == nullptr || group.ready.begin()->first < chosen->ready.begin()->first)) {
            chosen = &group;
        }
    }
    if (chosen == nullptr) {
        return false;
    }
    chosen->policy->limiter.record(now);
    take_from(*chosen, call);
    if (chosen->policy->options.max_concurrency > 0) {
        ++chosen->calls;
    }
    waiting_ -= call.size();
    out_ += call.size();
    return true;
}

void Backlog::take_from(Group& group, std::vector<Job>& call) {
    const bool alone = group.ready.begin()->second.alone;
    const std::size_t most = alone ? 1 : group.policy->batch.size;
    for (auto next = group.ready.begin(); next != group.ready.end() && call.size() < most;) {
        if (next->second.alone != alone) {
            ++next;
            continue;
        }
        const Job& first = call.emplace_back(std::move(next->second));
        next = group.ready.erase(next);
        --group.available;
        if (first.key) {
            Key& key = keys_.at(*first.key);
            group.available -= key.joinable;
            for (key.out = 1; key.out <= key.joinable && call.size() < most; ++key.out) {
                call.push_back(std::move(key.followers.front()));
                key.followers.pop_front();
            }
            key.batch_group.reset();
            key.joinable = 0;
        }
    }
    std::ranges::sort(call, {}, &Job::sequence);
}

void Backlog::end_call(std::size_t group) {
    if (groups_[group].policy->options.max_concurrency > 0) {
        --groups_[group].calls;
    }
}

void Backlog::finish(const Job& job) {
    --out_;
    if (job.key) {
        release_key(*job.key);
    }
}

void Backlog::put_back(Job job) {
    --out_;
    ++waiting_;
    if (!job.key) {
        offer(std::move(job));
        return;
    }
    const std::string name = *job.key;
    std::list<Job>& followers = keys_.at(name).followers;
    const auto later =
        std::ranges::find_if(followers, [&job](const Job& other) { return other.sequence > job.sequence; });
    followers.insert(later, std::move(job));
    release_key(name);
}

void Backlog::release_key(const std::string& name) {
    const auto found = keys_.find(name);
    Key& key = found->second;
    if (--key.out > 0) {
        return;
    }
    if (key.followers.empty()) {
        keys_.erase(found);
        return;
    }
    Job next = std::move(key.followers.front());
    key.followers.pop_front();
    offer(std::move(next));
}

// It is rare, so it takes everything out and puts back what stays.
std::vector<Job> Backlog::remove_if(const std::function<bool(const Job&)>& unwanted) {
    std::vector<Job> all;
    std::vector<Job> removed;
    all.reserve(waiting_);
    removed.reserve(waiting_);
    const auto empty_out = [&all](auto& jobs) {
        for (auto& entry : jobs) {
            all.push_back(std::move(entry.second));
        }
        jobs.clear();
    };
    for (Group& group : groups_) {
        empty_out(group.ready);
        group.available = 0;
    }
    empty_out(delayed_);
    for (auto& [name, key] : keys_) {
        std::ranges::move(key.followers, std::back_inserter(all));
        key.followers.clear();
    }
    std::erase_if(keys_, [](const auto& entry) { return entry.second.out == 0; });
    waiting_ = 0;
    std::ranges::sort(all, {}, &Job::sequence);
    for (Job& job : all) {
        if (unwanted(job)) {
            removed.push_back(std::move(job));
        } else {
            enqueue(std::move(job));
        }
    }
    return removed;
}

std::optional<Clock::time_point> Backlog::next_due() const {
    std::optional<Clock::time_point> first = delayed_.empty() ? std::nullopt : std::optional{delayed_.begin()->first};
    for (const Group& group : groups_) {
        first = earlier_of(first, due(group));
    }
    return first;
}

std::optional<Clock::time_point> Backlog::next_due_after(Clock::time_point now) const {
    const auto delayed = delayed_.upper_bound(now);
    std::optional<Clock::time_point> first = delayed == delayed_.end() ? std::nullopt : std::optional{delayed->first};
    for (const Group& group : groups_) {
        if (const auto time = due(group); time && *time > now) {
            first = earlier_of(first, time);
        }
    }
    return first;
}

} // namespace consoomer::detail::messaging
