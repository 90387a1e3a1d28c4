#pragma once

#include "claims.hpp"
#include "outage.hpp"
#include "platform/process.hpp"
#include "sql/drivers/connection.hpp"

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>

namespace consoomer::sql::detail {

using consoomer::detail::platform::fork_generation;

/// A claimed row that has not been handed out.
struct Fetched {
    ClaimId claim_id = 0;
    RowId id = 0;
    bool redelivered = false;
    std::shared_ptr<const StoredMessage> message{};
};

struct Demand {
    std::optional<std::vector<std::string>> types{};
    std::size_t prefetch = 1;
};

/// What a `Consumer` and its `ClaimLoop` share. `mutex` guards all but `wakeup` and `notify`.
struct ConsumerState {
    const std::uint64_t process = fork_generation();
    std::mutex mutex;
    /// For callers who wait for the claim loop.
    std::condition_variable_any changed;
    /// For the claim loop.
    Wakeup wakeup;

    /// Set while consuming.
    std::optional<Demand> demand;
    /// Counts the changes of `demand`.
    std::uint64_t generation = 0;
    /// This transport has sent a row itself.
    bool announced = false;

    Claims claims;
    /// A list, so that rows can join it after their commit without an allocation.
    std::list<Fetched> buffer;
    /// A transaction that claims rows is open.
    bool claiming = false;
    /// The last look did not reach the end of the queue.
    bool searching = false;

    /// Why the claim loop cannot work just now.
    std::optional<Outage> failure;
    bool failure_reported = false;
    /// A caller has waited for the claim loop in vain, so that others need not.
    bool stalled = false;
    std::optional<bool> connected;
    Metrics metrics;

    /// Its own lock, since the worker may hold the one that `notify` takes while it polls.
    std::mutex notify_mutex;
    std::function<void()> notify;

    [[nodiscard]] std::size_t room() const {
        return demand && claims.held() < demand->prefetch ? demand->prefetch - claims.held() : 0;
    }
};

} // namespace consoomer::sql::detail
