#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// Symfony Messenger's JSON format. Symfony deletes what it cannot decode, so this writes nothing that PHP would
/// refuse.
std::unique_ptr<const MessageFormat> make_symfony_codec(messenger::TypeFrom type_from, std::string bus_name,
                                                        bool snake_case_stamps = false);

/// What Symfony's stamps and `origin_in` say, which is all but the type.
messenger::History stamped_history(const Headers& headers);
/// The headers for `with_fresh_count`, as far as those go.
Headers without_failure_marks(const Envelope& failed);

} // namespace consoomer::detail::messaging
