#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace consoomer::cli {

/// What `--config` or `--project` names.
struct ConfigPath {
    std::string path{};
    /// A Symfony application's folder, and not one file.
    bool is_project = false;
};

struct TargetArguments {
    /// A DSN, `-`, or the name of a transport in `config`.
    std::optional<std::string> name{};
    std::optional<ConfigPath> config{};
    /// In place of the target itself: where its worker parks failed messages, or those that it cannot decode.
    bool parked = false;
    bool undecodable = false;

    [[nodiscard]] bool is_side_queue() const { return parked || undecodable; }
};

/// One delay for each retry, so an empty list means no retries.
using RetryDelays = std::vector<std::chrono::milliseconds>;

struct RateLimit {
    std::size_t count = 0;
    std::chrono::milliseconds period{};
};

/// A message must meet all that are given.
struct FilterArguments {
    std::optional<std::string> type{};
    std::optional<std::string> error{};
    std::optional<std::string> message_id{};
    std::optional<std::chrono::milliseconds> older_than{};
    std::optional<std::chrono::milliseconds> newer_than{};

    [[nodiscard]] bool is_set() const { return type || error || message_id || older_than || newer_than; }
};

/// For reading a RabbitMQ queue that may have a delivery limit.
struct BrowseArguments {
    bool force = false;
    std::optional<std::string> management{};
};

struct HelpArguments {
    std::string text{};
};

struct CheckArguments {
    TargetArguments target{};
    bool json = false;
};

struct SetupArguments {
    TargetArguments target{};
    std::vector<std::chrono::milliseconds> delays{};
    std::vector<std::string> routing_keys{};
    bool worker = false;
    std::optional<RetryDelays> retry_delays{};
    bool outbox = false;
    bool inbox = false;
    bool print_sql = false;
};

struct RelayArguments {
    std::optional<std::string> database{};
    TargetArguments target{};
    std::optional<std::int64_t> batch_size{};
    std::optional<std::chrono::milliseconds> poll_interval{};
    std::optional<std::string> metrics{};
};

struct SendArguments {
    TargetArguments target{};
    std::optional<std::string> body{};
    bool lines = false;
    std::optional<std::string> routing_key{};
    std::vector<std::pair<std::string, std::string>> headers{};
    std::optional<std::string> content_type{};
    std::optional<std::int64_t> priority{};
    std::optional<std::chrono::milliseconds> delay{};
    bool json = false;
};

struct PeekArguments {
    TargetArguments target{};
    std::optional<std::int64_t> count{};
    bool all = false;
    FilterArguments filter{};
    BrowseArguments browse{};
    bool json = false;
};

struct MoveArguments {
    TargetArguments from{};
    std::optional<std::string> to{};
    FilterArguments filter{};
    std::optional<std::int64_t> limit{};
    std::optional<RateLimit> rate{};
    BrowseArguments browse{};
};

struct ConsumeArguments {
    TargetArguments target{};
    std::optional<std::int64_t> count{};
    std::optional<std::chrono::milliseconds> idle_timeout{};
    bool json = false;
};

struct WorkArguments {
    /// One DSN or `-`, or the names of transports in `config`.
    std::vector<std::string> targets{};
    std::optional<ConfigPath> config{};
    std::optional<std::int64_t> threads{};
    std::optional<std::int64_t> limit{};
    std::optional<std::chrono::milliseconds> time_limit{};
    std::optional<std::chrono::milliseconds> command_timeout{};
    std::optional<std::chrono::milliseconds> stop_timeout{};
    std::optional<RetryDelays> retry_delays{};
    std::optional<RateLimit> rate{};
    std::optional<std::string> order_by{};
    std::optional<std::string> metrics{};
    std::optional<std::chrono::milliseconds> stuck_after{};
    std::vector<std::string> command{};
};

struct StatsArguments {
    TargetArguments target{};
    bool outbox = false;
    bool watch = false;
    std::optional<std::chrono::milliseconds> interval{};
    bool json = false;
    std::optional<std::string> management{};
};

struct FailedArguments {
    enum class Action { list, show, retry, remove };

    Action action = Action::list;
    TargetArguments target{};
    std::vector<std::int64_t> ids{};
    FilterArguments filter{};
    BrowseArguments browse{};
    std::optional<RateLimit> rate{};
    bool outbox = false;
    bool all = false;
    bool group = false;
    std::optional<std::int64_t> limit{};
    std::optional<std::string> to{};
    std::optional<std::string> queue{};
    bool claimed = false;
    bool yes = false;
    bool json = false;
};

struct PurgeArguments {
    TargetArguments target{};
    bool yes = false;
};

struct PruneArguments {
    TargetArguments target{};
    std::optional<std::chrono::milliseconds> older_than{};
    std::optional<std::string> management{};
    std::optional<RetryDelays> keep{};
    std::optional<std::chrono::milliseconds> watch{};
    bool dry_run = false;
    bool yes = false;
};

struct DoctorArguments {
    TargetArguments target{};
    bool json = false;
    std::optional<std::string> management{};
};

using Arguments = std::variant<HelpArguments, CheckArguments, SetupArguments, SendArguments, ConsumeArguments,
                               PeekArguments, MoveArguments, WorkArguments, RelayArguments, StatsArguments,
                               FailedArguments, PurgeArguments, PruneArguments, DoctorArguments>;

/// Reads the words after the program's name. Throws a `UsageError`, which never repeats a DSN.
Arguments parse_command_line(std::vector<std::string> words);

} // namespace consoomer::cli
