#pragma once

#include <consoomer/messenger/detail/backend.hpp>
#include <consoomer/options.hpp>

#include <memory>
#include <string_view>

namespace consoomer::detail::messaging {

inline constexpr std::string_view suspect_suffix = ".suspect";
inline constexpr std::string_view undecodable_suffix = ".undecodable";

/// Options for the one queue whose name is that of the transport's first queue, or of all its partitions, plus
/// `suffix`. Like a side queue, it is bound to nothing and drops nothing.
Options failure_queue_options(const Options& options, std::string_view suffix);

/// A `Transport` whose sends always wait for the confirm. A transport's queues are fixed when it is made, so `suffix`
/// is that of the `Subscription` to come.
std::unique_ptr<Backend> open_amqp_backend(Options options, std::string_view suffix);

} // namespace consoomer::detail::messaging
