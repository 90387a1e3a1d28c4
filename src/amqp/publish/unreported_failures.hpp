#pragma once

#include "publish.hpp"

#include <map>

namespace consoomer::detail {

/// Unlike `std::thread::id`, never given to a later thread.
std::uint64_t this_thread_number();

/// The failed sends that no call has thrown for, until a flush takes them. Not thread-safe.
class UnreportedFailures {
public:
    /// For one that a `Confirmation` holds, and may still be asked for.
    void add_watched(const std::shared_ptr<Publish>& publish) { watched_.emplace(publish->id, publish); }
    void remove_watched(const Publish& publish) { watched_.erase(publish.id); }
    void add_unwatched(const Publish& publish);

    /// What this thread has not been told of, among its sends from `first_id` on.
    [[nodiscard]] std::optional<ErrorValue> take_own(std::uint64_t first_id);
    /// What no thread has been told of. Another thread's failures stay for its own `flush()` or `consume()` too.
    [[nodiscard]] std::optional<ErrorValue> take_all();

private:
    /// Several failures of one thread, of which only the first is kept.
    struct Summary {
        std::optional<ErrorValue> first;
        std::size_t count = 0;
        std::uint64_t first_id = UINT64_MAX;
        std::uint64_t last_id = 0;
        bool may_have_arrived = false;

        void add(const Publish& publish);
        void add(const Summary& other);
        [[nodiscard]] std::optional<ErrorValue> as_failure() const;
    };

    /// By id.
    std::map<std::uint64_t, std::shared_ptr<Publish>> watched_;
    /// By thread.
    std::map<std::uint64_t, Summary> unwatched_;
    /// Those of them that `take_all` has not given.
    std::map<std::uint64_t, Summary> untold_;
};

} // namespace consoomer::detail
