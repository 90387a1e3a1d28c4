#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail {

/// A map that forgets its least recently used name once it is full.
template <class Value>
class RecentNames {
public:
    explicit RecentNames(std::size_t capacity) : capacity_{capacity} {}
    RecentNames(const RecentNames&) = delete;
    RecentNames& operator=(const RecentNames&) = delete;
    ~RecentNames() = default;

    /// Null if absent. It counts as a use.
    const Value* find(std::string_view name) {
        const auto found = index_.find(name);
        if (found == index_.end()) {
            return nullptr;
        }
        entries_.splice(entries_.begin(), entries_, found->second);
        return &found->second->second;
    }

    void put(std::string name, Value value) {
        erase(name);
        entries_.emplace_front(std::move(name), std::move(value));
        index_.emplace(entries_.front().first, entries_.begin());
        if (entries_.size() > capacity_) {
            erase(entries_.back().first);
        }
    }

    void erase(std::string_view name) {
        if (const auto found = index_.find(name); found != index_.end()) {
            const auto entry = found->second;
            index_.erase(found);
            entries_.erase(entry);
        }
    }

    void clear() {
        index_.clear();
        entries_.clear();
    }

    [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

private:
    using Entries = std::list<std::pair<std::string, Value>>;

    std::size_t capacity_;
    /// The most recent first.
    Entries entries_;
    std::map<std::string_view, typename Entries::iterator> index_;
};

} // namespace consoomer::detail
