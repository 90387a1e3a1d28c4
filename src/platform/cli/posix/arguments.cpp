#include "platform/cli/arguments.hpp"

namespace consoomer::detail::platform {

std::vector<std::string> program_arguments(int count, char** words) {
    return {words + (count > 0 ? 1 : 0), words + count};
}

} // namespace consoomer::detail::platform
