#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace consoomer::messenger {

/// Failed messages that have the same type and the same last error. A field is empty if the messages do not say.
struct FailureGroup {
    std::string type{};
    std::string error_class{};
    /// The first 500 bytes of the error's text.
    std::string error_message{};
    std::size_t count = 0;
    std::int64_t first_id = 0;
    std::int64_t last_id = 0;
};

/// Failed messages, counted by their type and last error.
struct FailureGroups {
    /// At most 10,000 groups, the largest first.
    std::vector<FailureGroup> groups{};
    /// The messages that are in no group, because there were too many groups.
    std::size_t ungrouped = 0;
};

} // namespace consoomer::messenger
