#include "delay_pruner.hpp"

#include "amqp/transport_access.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/text.hpp"
#include "common/scope_exit.hpp"

#include <consoomer/retry_policy.hpp>

#include <algorithm>
#include <random>

namespace consoomer::cli {
namespace {

using detail::Declaration;
using detail::Declarations;

/// For a message that the broker has routed to reach its queue.
constexpr Duration routing_grace = std::chrono::seconds{2};
/// A stand-in keeps a message at least this long, so that a count of its ready messages is a count of all.
constexpr std::chrono::milliseconds least_stand_in_delay{15'000};

/// These bindings, for the queue `name`; only those of the exchange `source`, if one is given.
Declarations as_steps(Declaration::Kind kind, Declarations bindings, const std::string& name,
                      const std::string& source = {}) {
    std::erase_if(bindings, [&](const Declaration& binding) { return !source.empty() && binding.source != source; });
    for (Declaration& binding : bindings) {
        binding.kind = kind;
        binding.name = name;
    }
    return bindings;
}

Declaration deletion_of(const std::string& name) {
    return {.kind = Declaration::Kind::queue_deletion, .name = name};
}

/// The routing key is a part of the names of the queues whose messages pass that key's queue.
bool leads_to(const DelayQueue& waiting, const DelayQueue& key) {
    return key.role == DelayQueue::Role::key && waiting.role != DelayQueue::Role::level &&
           (waiting.role == DelayQueue::Role::stand_in ||
            (waiting.role == DelayQueue::Role::waiting &&
             waiting.declaration.arguments.text("x-dead-letter-exchange") != "" &&
             waiting.name().find(key.routing_key()) != std::string::npos));
}

bool is_needed_by(const std::vector<DelayQueue>& staying, const DelayQueue& queue) {
    return std::ranges::any_of(staying, [&queue](const DelayQueue& other) { return leads_to(other, queue); });
}

Options without_retries(Options options) {
    options.retry = {}; // on a new connection the lock would be gone, and the checks stale
    options.claim_check = {};
    return options;
}

} // namespace

DelayPruner::DelayPruner(const Options& options, ManagementApi api, std::stop_token stop)
    : options_{options}, api_{std::move(api)}, stop_{std::move(stop)}, transport_{without_retries(options)} {}

QueueStats DelayPruner::perform(Declarations steps, const std::stop_token& stop) {
    if (lock_) { // which fails once the connection that held it has been lost
        steps.insert(steps.begin(), detail::queue_lookup(lock_->name));
    }
    return detail::TransportAccess::declare(transport_, steps, stop);
}

void DelayPruner::lock() {
    const std::string entry = detail::delay_exchange_of(options_);
    const Declaration lock{.kind = Declaration::Kind::queue, .name = entry + ".pruning", .exclusive = true};
    try {
        perform({lock}, stop_);
    } catch (const BrokerError& refusal) {
        if (refusal.reply_code() == 405) {
            throw CommandError{"another consoomer prune is at work on " + entry + "; wait for it to end"};
        }
        throw;
    }
    lock_ = lock;
    if (!api_.find({"queues", options_.connection.vhost, lock.name}, stop_, "columns=name")) {
        throw CommandError{"the management API at " + api_.place() + " belongs to another broker than TARGET"};
    }
}

void DelayPruner::pause_until(Clock::time_point time) const {
    const Duration left = std::chrono::ceil<Duration>(time - Clock::now());
    if (left > Duration::zero() && !detail::sleep_unless_stopped(left, stop_)) {
        throw Cancelled{"stopped; the queues that are left work as before"};
    }
}

bool DelayPruner::looks_empty(const DelayQueue& queue) {
    try {
        const QueueStats stats = perform({detail::queue_lookup(queue.name())}, stop_);
        return stats.messages == 0 && stats.consumers == 0;
    } catch (const BrokerError& refusal) {
        if (refusal.reply_code() != 404 || lock_) {
            throw;
        }
        return false; // it has gone since the listing, or its node is down
    }
}

/// Only the API counts the messages that have expired and that a quorum queue has yet to hand on.
bool DelayPruner::is_empty(const DelayQueue& queue) {
    if (queue.is_quorum()) {
        const auto counts = api_.find({"queues", options_.connection.vhost, queue.name()}, stop_, "columns=messages");
        if (!counts || !counts->contains("messages")) {
            warn(queue.name() + " stays, since the management API does not count its messages; try a longer --watch");
            return false;
        }
        if (counts->at("messages") != 0) {
            return false;
        }
    }
    return looks_empty(queue);
}

bool DelayPruner::is_bound_again(const Group& group) const {
    return std::ranges::any_of(group, [this](const DelayQueue& queue) {
        const auto bindings =
            api_.find({"bindings", options_.connection.vhost, "e", queue.entrance, "q", queue.name()}, stop_);
        return bindings && !bindings->empty();
    });
}

DelayPruner::Selection DelayPruner::select(const std::vector<std::chrono::milliseconds>& keep) {
    using Role = DelayQueue::Role;
    Selection selection;
    Group ladder;
    std::vector<DelayQueue> keys;
    std::vector<DelayQueue> staying;
    bool ladder_in_use = !keep.empty();
    for (DelayQueue& queue : find_delay_queues(api_, options_, stop_)) {
        // A run was killed at work. Until it is unbound, it makes copies.
        const bool is_left_bound = queue.role == Role::stand_in && !queue.bindings.empty();
        const bool is_kept = queue.role == Role::waiting && std::ranges::find(keep, queue.delay()) != keep.end();
        if (queue.role == Role::level) {
            ladder_in_use = ladder_in_use || !looks_empty(queue);
            ladder.insert(ladder.begin(), std::move(queue));
        } else if (queue.role == Role::key) {
            keys.push_back(std::move(queue));
        } else if (!is_left_bound && (is_kept || !looks_empty(queue))) {
            staying.push_back(std::move(queue));
        } else {
            selection.unused.push_back({std::move(queue)});
        }
    }
    selection.in_use = staying.size();
    for (DelayQueue& queue : keys) {
        if (is_needed_by(staying, queue) || !looks_empty(queue)) {
            ++selection.in_use;
        } else {
            selection.unused.push_back({std::move(queue)});
        }
    }
    const auto holds_for_ladder = [](const DelayQueue& queue) { return queue.role == Role::stand_in; };
    if (ladder_in_use || std::ranges::any_of(staying, holds_for_ladder)) {
        selection.in_use += ladder.size();
    } else if (!ladder.empty()) {
        selection.unused.push_back(std::move(ladder));
    }
    return selection;
}

std::size_t DelayPruner::remove(const std::vector<Group>& groups, Duration watch) {
    lock();
    require_returns(api_, options_, stop_);
    std::size_t done = 0;
    std::size_t unbound = 0;
    const detail::ScopeExit bind_the_rest{[&] {
        for (; done < unbound; ++done) {
            restore(groups[done], false);
        }
    }};
    for (const Group& group : groups) {
        ++unbound;
        for (const DelayQueue& queue : group) {
            const std::string source = queue.role == DelayQueue::Role::stand_in ? "" : queue.entrance;
            perform(as_steps(Declaration::Kind::queue_unbinding, queue.bindings, queue.name(), source), stop_);
        }
    }
    pause_until(detail::deadline_after(std::max(watch, routing_grace)));

    std::size_t removed = 0;
    std::vector<DelayQueue> staying;
    Progress progress{"checked", groups.size()};
    for (; done < groups.size(); progress.update(++done)) {
        const Group& group = groups[done];
        if (!is_needed_by(staying, group.front()) && remove_group(group)) {
            removed += group.size();
        } else {
            restore(group, false);
            staying.push_back(group.front());
        }
        remove_stand_ins(false);
    }
    remove_stand_ins(true);
    return removed;
}

bool DelayPruner::remove_group(const Group& group) {
    if (is_bound_again(group) ||
        !std::ranges::all_of(group, [this](const DelayQueue& queue) { return is_empty(queue); })) {
        return false;
    }
    if (group.front().role != DelayQueue::Role::level) {
        return remove_queue(group.front(), group);
    }
    // A message that is on a ladder with levels missing would come early, so a sender brings all of them back.
    remove_stand_ins(true);
    bool is_gone = false;
    const detail::ScopeExit rebuild{[&] {
        if (!is_gone) {
            restore(group, true);
        }
    }};
    bool unused = true;
    for (const DelayQueue& level : group) {
        unused = unused && remove_queue(level, group) && remove_stand_ins(false);
    }
    is_gone = unused && !is_bound_again(group) && remove_stand_ins(true) && !is_bound_again(group);
    return is_gone;
}

bool DelayPruner::remove_queue(const DelayQueue& queue, const Group& group) {
    if (queue.role == DelayQueue::Role::stand_in) {
        perform({deletion_of(queue.name())}, stop_);
        return true;
    }
    std::random_device entropy;
    Declaration stand_in = queue.declaration;
    stand_in.name = stand_in_prefix(options_) + std::to_string(std::uniform_int_distribution<std::uint64_t>{}(entropy));
    stand_in.durable = true;
    stand_in.arguments.set("x-message-ttl", std::int64_t{std::max(queue.delay(), least_stand_in_delay).count()});
    perform({stand_in}, stop_);

    const Clock::time_point countable_until = detail::deadline_after(least_stand_in_delay);
    const auto unbind = [&] {
        detail::TransportAccess::declare(
            transport_, as_steps(Declaration::Kind::queue_unbinding, queue.possible_bindings(), stand_in.name), {});
    };
    bool unused = false;
    try {
        perform(as_steps(Declaration::Kind::queue_binding, queue.possible_bindings(), stand_in.name), stop_);
        // From here on the stand-in has a copy of whatever the queue gets.
        unused = !is_bound_again(group) && looks_empty(queue);
        if (unused) {
            perform({deletion_of(queue.name())}, stop_);
        }
    } catch (const std::exception&) {
        unbind();
        throw;
    }
    unbind();
    stand_ins_.push_back({stand_in.name, countable_until, detail::deadline_after(routing_grace)});
    return unused;
}

bool DelayPruner::remove_stand_ins(bool all) {
    bool all_gone = true;
    for (; !stand_ins_.empty() && (all || Clock::now() >= stand_ins_.front().settled); stand_ins_.pop_front()) {
        const StandIn& stand_in = stand_ins_.front();
        pause_until(stand_in.settled);
        if (perform({detail::queue_lookup(stand_in.name)}, stop_).messages == 0 &&
            Clock::now() < stand_in.countable_until) {
            perform({deletion_of(stand_in.name)}, stop_);
        } else {
            note(stand_in.name + " may hold a message that was sent meanwhile, and will deliver it; the next prune "
                                 "deletes that queue");
            all_gone = false;
        }
    }
    return all_gone;
}

/// A sender would bind them again by itself, if it has the right to.
void DelayPruner::restore(const Group& group, bool declare) noexcept {
    try {
        Declarations steps;
        for (auto queue = group.rbegin(); queue != group.rend(); ++queue) {
            if (declare) {
                steps.push_back(queue->declaration);
            }
            const Declarations bindings = declare ? queue->possible_bindings() : queue->bindings;
            if (queue->role != DelayQueue::Role::stand_in) {
                steps.insert(steps.end(), bindings.begin(), bindings.end());
            }
        }
        detail::TransportAccess::declare(transport_, steps, {});
    } catch (const std::exception& error) {
        warn(std::string{"a delay queue is left unbound, until a sender or consoomer setup declares it: "} +
             error.what());
    }
}

} // namespace consoomer::cli
