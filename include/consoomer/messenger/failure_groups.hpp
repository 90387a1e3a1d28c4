#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace consoomer::messenger {

/// Messages with the same type and the same last error. What a message lacks is empty.
struct FailureGroup {
    std::string type{};
    std::string error_class{};
    /// Cut after 500 bytes.
    std::string error_message{};
    std::size_t count = 0;
    std::int64_t first_id = 0;
    std::int64_t last_id = 0;
};

struct FailureGroups {
    /// The largest first; at most 10,000.
    std::vector<FailureGroup> groups{};
    /// Messages that would have begun further groups.
    std::size_t ungrouped = 0;
};

} // namespace consoomer::messenger
