#include "unreported_failures.hpp"

#include <algorithm>

namespace consoomer::detail {

namespace {

/// Threads that end without a flush leave their summary behind. Past this many, failures go to whoever flushes next.
constexpr std::size_t most_summaries = 1024;
constexpr std::uint64_t any_thread = 0;

} // namespace

std::uint64_t this_thread_number() {
    static std::atomic<std::uint64_t> threads{any_thread};
    thread_local const std::uint64_t number = ++threads;
    return number;
}

void UnreportedFailures::Summary::add(const Publish& publish) {
    add({*publish.failure, 1, publish.id, publish.id, publish.failure->may_have_arrived});
}

void UnreportedFailures::Summary::add(const Summary& other) {
    if (other.first && other.first_id < first_id) {
        first = other.first;
        first_id = other.first_id;
    }
    count += other.count;
    last_id = std::max(last_id, other.last_id);
    may_have_arrived = may_have_arrived || other.may_have_arrived;
}

std::optional<ErrorValue> UnreportedFailures::Summary::as_failure() const {
    if (!first || count == 1) {
        return first;
    }
    ErrorValue failure = first->during(std::to_string(count) + " sends have failed; the first");
    failure.may_have_arrived = may_have_arrived;
    return failure;
}

void UnreportedFailures::add_unwatched(const Publish& publish) {
    if (!publish.flushed) {
        const bool fits = unwatched_.size() < most_summaries || unwatched_.contains(publish.thread);
        const std::uint64_t owner = fits ? publish.thread : any_thread;
        unwatched_[owner].add(publish);
        if (!publish.told_to_others) {
            untold_[owner].add(publish);
        }
    }
}

std::optional<ErrorValue> UnreportedFailures::take_own(std::uint64_t first_id) {
    const std::uint64_t thread = this_thread_number();
    Summary summary;
    for (const std::uint64_t owner : {thread, any_thread}) {
        if (const auto found = unwatched_.find(owner); found != unwatched_.end() && found->second.last_id >= first_id) {
            summary.add(found->second);
            if (found->second.first_id >= first_id) { // else a flush is still owed the earlier ones
                unwatched_.erase(found);
                untold_.erase(owner);
            }
        }
    }
    std::erase_if(watched_, [&](const auto& entry) {
        Publish& publish = *entry.second;
        if (publish.thread == thread && publish.id >= first_id) {
            publish.flushed = true;
            summary.add(publish);
        }
        return publish.flushed;
    });
    return summary.as_failure();
}

std::optional<ErrorValue> UnreportedFailures::take_all() {
    const std::uint64_t thread = this_thread_number();
    Summary summary;
    // Its own count even if another thread has thrown for them.
    if (const auto own = unwatched_.extract(thread)) {
        summary.add(own.mapped());
    }
    untold_.erase(thread);
    for (const auto& [owner, failures] : std::exchange(untold_, {})) {
        summary.add(failures);
    }
    std::erase_if(watched_, [&](const auto& entry) {
        Publish& publish = *entry.second;
        if (!std::exchange(publish.told_to_others, true) || publish.thread == thread) {
            summary.add(publish);
        }
        return publish.flushed = publish.thread == thread;
    });
    return summary.as_failure();
}

} // namespace consoomer::detail
