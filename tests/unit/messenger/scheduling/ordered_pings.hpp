#pragma once

#include "unit/messenger/rig.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

namespace consoomer::testing {

/// For `order_by`: a ping's text is its key.
inline std::string text_of_ping(const Envelope& envelope) {
    return nlohmann::json::parse(envelope.body()).at("text").get<std::string>();
}

/// The ids from `first` up to `end`, not included.
inline std::vector<int> ids_between(int first, int end) {
    std::vector<int> ids(static_cast<std::size_t>(end - first));
    std::iota(ids.begin(), ids.end(), first);
    return ids;
}

/// What handlers have seen. Thread-safe.
class PingRecord {
public:
    void add(const Ping& ping) {
        const std::lock_guard lock{mutex_};
        ids_.push_back(ping.id);
    }
    [[nodiscard]] std::vector<int> ids() const {
        const std::lock_guard lock{mutex_};
        return ids_;
    }

private:
    mutable std::mutex mutex_;
    std::vector<int> ids_;
};

} // namespace consoomer::testing
