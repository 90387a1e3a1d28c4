#pragma once

#include "messenger/formats/message_format.hpp"
#include <consoomer/messenger/bus.hpp>
#include <consoomer/messenger/detail/backend.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace consoomer::detail::messaging {

/// How many messages a worker takes ahead from one transport, and how many of them it may hold.
constexpr std::size_t prefetch_for(std::size_t threads) {
    return std::max<std::size_t>(2 * threads, 10);
}

/// The transports of a config. Each is checked when it is first asked for, so that one which we cannot honour does not
/// spoil the rest. Thread-safe; every refusal is an `InvalidArgument` that says where the transport was configured.
class TransportRegistry {
public:
    /// Checks what concerns the config as a whole.
    TransportRegistry(messenger::Config config, messenger::TransportFactory sql);

    [[nodiscard]] const messenger::Config& config() const noexcept { return config_; }
    [[nodiscard]] const std::shared_ptr<MemoryBroker>& memory() const noexcept { return memory_; }
    [[nodiscard]] const messenger::TransportConfig& find(std::string_view name) const;
    /// An empty name stands for a message with no route.
    [[nodiscard]] const MessageFormat& format(std::string_view name) const;
    /// For an envelope that comes without its transport: a format that reads it as of that type, or else the first.
    [[nodiscard]] const MessageFormat& format_that_finds(std::string_view type, const Envelope& envelope) const;
    [[nodiscard]] bool has_foreign_scheme(std::string_view name) const;
    [[nodiscard]] messenger::TransportInfo describe(std::string_view name,
                                                    std::size_t prefetch = prefetch_for(1)) const;

    /// The backend that the whole bus sends through; null for `sync://`.
    Backend* sender(std::string_view name);
    /// The same, if we know the format that its other users expect.
    Backend* message_sender(std::string_view name);
    /// The routing key of a dispatch that gives none. Nothing if the format leaves that to the transport.
    std::optional<std::string> routing_key_for(std::string_view name, std::string_view type);
    /// A backend for one worker to consume from.
    [[nodiscard]] std::unique_ptr<Backend> open(std::string_view name, std::size_t prefetch,
                                                std::string_view suffix) const;
    /// The transport's claim check; nothing if it has none.
    [[nodiscard]] std::optional<ClaimCheckOptions> claim_check_of(std::string_view name) const;
    /// Whether both names lead to one queue, as far as their settings show.
    bool share_a_queue(std::string_view one, std::string_view other);
    /// Throws unless a worker can take messages from it.
    void require_workable(std::string_view name);

    [[nodiscard]] std::map<std::string, Metrics> sender_metrics() const;

private:
    struct Sender {
        std::unique_ptr<Backend> backend{};
        /// What messages are sent with in place of their type.
        std::optional<std::string> fixed_key{};
    };

    const Sender& opened_sender(std::string_view name);
    [[nodiscard]] Options amqp_options_of(const messenger::TransportConfig& transport, std::size_t prefetch) const;
    [[nodiscard]] std::unique_ptr<Backend> open(messenger::TransportInfo info, std::string_view suffix) const;
    [[nodiscard]] std::optional<messenger::TransportKind> kind_of(const messenger::TransportConfig& transport) const;

    messenger::Config config_;
    SqlSchemes sql_;
    std::shared_ptr<MemoryBroker> memory_;
    std::map<std::string, std::unique_ptr<const MessageFormat>, std::less<>> formats_;
    mutable std::mutex mutex_;
    std::map<std::string, Sender, std::less<>> senders_;
    mutable std::set<std::string> read_before_;
};

} // namespace consoomer::detail::messaging
