#include "messenger/worker/backlog.hpp"

#include "support/catch.hpp"
#include "support/random.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>

using namespace consoomer;
using namespace consoomer::detail::messaging;
using namespace std::chrono_literals;

namespace {

/// Drives a backlog at random, and checks each call against the rules.
class BacklogTrial {
public:
    explicit BacklogTrial(testing::Random& random)
        : random_{random}, policies_{{HandlerPolicy{}, any_policy(), any_policy()}},
          backlog_{{&policies_.at(0), &policies_.at(1), &policies_.at(2)}} {}

    void step() {
        const std::size_t choice = random_.below(100);
        if (choice < 35) {
            add();
        } else if (choice < 65) {
            take();
        } else if (choice < 90) {
            end_one(0.2);
        } else if (choice < 99) {
            now_ += std::chrono::milliseconds{random_.between(0, 30)};
        } else {
            remove_some();
        }
    }

    /// Time passes only as `next_due` asks.
    void work_off() {
        while (!backlog_.idle()) {
            if (take()) {
                continue;
            }
            if (!calls_.empty()) {
                end_one(0);
                continue;
            }
            const auto due = backlog_.next_due();
            REQUIRE(due);
            REQUIRE(due == backlog_.next_due_after(now_));
            now_ = *due;
        }
        REQUIRE(waiting_.empty());
        REQUIRE_FALSE(backlog_.next_due());
    }

private:
    HandlerPolicy any_policy() {
        return {.options = {.max_concurrency = random_.below(3), .rate = {random_.below(4), 50ms}},
                .batch = {.size = random_.chance(0.5) ? 1 : 2 + random_.below(6), .linger = 20ms}};
    }

    void add() {
        Job job{.group = random_.below(policies_.size()), .arrived = now_};
        if (random_.chance(0.8)) {
            job.key = std::to_string(random_.below(5));
            unfinished_[*job.key].push_back(added_ + 1);
        }
        job.sequence = ++added_;
        waiting_.emplace(job.sequence, job);
        backlog_.add(std::move(job));
    }

    /// How many jobs of a group the order within keys would let into one batch now.
    [[nodiscard]] std::size_t available(std::size_t group) const {
        const auto fits = [&](std::uint64_t sequence) {
            const auto found = waiting_.find(sequence);
            return found != waiting_.end() && found->second.group == group && !found->second.alone;
        };
        std::size_t count = 0;
        for (const auto& [sequence, job] : waiting_) {
            count += !job.key && fits(sequence) ? 1U : 0U;
        }
        for (const auto& [key, jobs] : unfinished_) {
            count += static_cast<std::size_t>(std::ranges::find_if_not(jobs, fits) - jobs.begin());
        }
        return count;
    }

    [[nodiscard]] bool limits_allow(std::size_t group) const {
        const messenger::HandlerOptions& options = policies_.at(group).options;
        const auto running = static_cast<std::size_t>(
            std::ranges::count_if(calls_, [group](const std::vector<Job>& call) { return call[0].group == group; }));
        const auto recent = static_cast<std::size_t>(std::ranges::count_if(
            starts_.at(group), [&](Clock::time_point start) { return start + options.rate.period > now_; }));
        return (options.max_concurrency == 0 || running < options.max_concurrency) &&
               (options.rate.count == 0 || recent < options.rate.count);
    }

    bool take() {
        std::vector<Job> call;
        if (!backlog_.take(now_, call)) {
            for (std::size_t group = 0; group < policies_.size(); ++group) { // nothing waits without a reason
                REQUIRE((!limits_allow(group) || available(group) < policies_.at(group).batch.size));
            }
            return false;
        }
        const std::size_t group = call.at(0).group;
        REQUIRE(limits_allow(group));
        REQUIRE(call.size() == (call[0].alone ? 1 : std::min(available(group), policies_.at(group).batch.size)));
        std::map<std::string, std::size_t> places;
        for (const Job& job : call) {
            REQUIRE(job.group == group);
            REQUIRE(waiting_.at(job.sequence).not_before.value_or(now_) <= now_);
            if (job.key) {
                REQUIRE(unfinished_[*job.key].at(places[*job.key]++) == job.sequence);
            }
            waiting_.erase(job.sequence);
        }
        REQUIRE(backlog_.waiting() == waiting_.size());
        starts_.at(group).push_back(now_);
        calls_.push_back(std::move(call));
        return true;
    }

    void end_one(double chance_of_failure) {
        if (calls_.empty()) {
            return;
        }
        std::swap(calls_[random_.below(calls_.size())], calls_.back());
        std::vector<Job> call = std::move(calls_.back());
        calls_.pop_back();
        backlog_.end_call(call[0].group);
        const bool failed = random_.chance(chance_of_failure);
        for (Job& job : call) {
            if (failed) {
                job.alone = true;
                job.not_before = call.size() == 1 ? std::optional{now_ + 40ms} : std::nullopt;
                waiting_.emplace(job.sequence, job);
                backlog_.put_back(std::move(job));
            } else {
                backlog_.finish(job);
                forget(job);
            }
        }
    }

    void remove_some() {
        const std::vector<Job> removed = backlog_.remove_if([](const Job& job) { return job.sequence % 3 == 0; });
        REQUIRE(std::ranges::is_sorted(removed, {}, &Job::sequence));
        for (const Job& job : removed) {
            REQUIRE(waiting_.erase(job.sequence) == 1);
            forget(job);
        }
        REQUIRE(std::ranges::none_of(waiting_, [](const auto& entry) { return entry.first % 3 == 0; }));
    }

    void forget(const Job& job) {
        if (job.key) {
            std::erase(unfinished_[*job.key], job.sequence);
        }
    }

    testing::Random& random_;
    std::array<HandlerPolicy, 3> policies_;
    Backlog backlog_;
    Clock::time_point now_{};
    std::uint64_t added_ = 0;
    std::map<std::uint64_t, Job> waiting_;
    std::map<std::string, std::deque<std::uint64_t>> unfinished_;
    std::vector<std::vector<Job>> calls_;
    std::array<std::vector<Clock::time_point>, 3> starts_;
};

} // namespace

TEST_CASE("a backlog keeps every order and limit, fills its batches, and strands nothing") {
    testing::Random random;
    for (int round = 0; round < 100; ++round) {
        BacklogTrial trial{random};
        for (int step = 0; step < 300; ++step) {
            trial.step();
        }
        trial.work_off();
    }
}
