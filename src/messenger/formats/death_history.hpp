#pragma once

#include <consoomer/messenger/stamps.hpp>

namespace consoomer::detail::messaging {

/// Fills what `history` lacks from the broker's `x-death`.
void read_death_history(const Headers& headers, messenger::History& history);

} // namespace consoomer::detail::messaging
