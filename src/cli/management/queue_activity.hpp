#pragma once

#include "management_api.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace consoomer::cli {

/// What the API lists of one queue. A number is absent until the broker has collected it.
struct QueueActivity {
    std::optional<std::size_t> messages{};
    std::optional<std::size_t> unacked{};
    /// In a second: published to it, and acked or taken without acks.
    std::optional<double> rate_in{};
    std::optional<double> rate_out{};

    /// From its arguments, if its messages wait for a time and then go on.
    struct Wait {
        std::int64_t milliseconds = 0;
        std::string exchange{};
        std::optional<std::string> routing_key{};
    };
    std::optional<Wait> wait{};
};

/// By name.
using VhostActivity = std::map<std::string, QueueActivity>;

VhostActivity read_activity(const ManagementApi& api, const std::string& vhost, const std::stop_token& stop);

/// Whether messages that are sent with these options wait in that queue. Symfony's own delay queues do not count.
bool is_delay_queue_of(const Options& options, const std::string& name, const QueueActivity& queue);

/// The waiting messages, ours and Symfony's, that are to go to `queue`, which is the options' own or one beside it.
/// Those whose way cannot be told count too if the options have no other queue.
std::size_t delayed_for(const std::string& queue, const Options& options, const VhostActivity& queues);
/// For options with several queues: those whose way cannot be told.
std::size_t delayed_for_any(const Options& options, const VhostActivity& queues);

/// `delay.queue_name_pattern` with these for its placeholders, and `literal` applied to the rest.
std::string delay_queue_name(const Options& options, const std::string& delay, const std::string& key,
                             const std::function<std::string(std::string_view)>& literal = {});

} // namespace consoomer::cli
