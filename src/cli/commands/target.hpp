#pragma once

#include "arguments.hpp"

#include <consoomer/messenger/bus.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/transport.hpp>

#include <exception>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

namespace consoomer::cli {

/// Where a command works.
struct Target {
    /// Its name in the config; empty if it was given as a DSN.
    std::string transport{};
    /// Where its failed messages go, if the config says.
    std::string failure_transport{};
    /// Whether it is the failure transport of another.
    bool keeps_failures = false;
    std::variant<Options, sql::Options> options{};
    /// Whether it names where a worker sets messages aside, as `NAME.suspect` does.
    bool set_aside = false;
    /// What PHP reads there, if the target is a transport of an application's folder. One file alone may be of a
    /// program that has no PHP beside it, and keeps anything there.
    std::optional<messenger::Format> application_format{};

    [[nodiscard]] Options* amqp() { return std::get_if<Options>(&options); }
    [[nodiscard]] sql::Options* sql() { return std::get_if<sql::Options>(&options); }
};

struct Targets {
    std::vector<Target> usable{};
    /// Whether a transport was left out, with a remark, because its configuration is wrong.
    bool misconfigured = false;
};

/// What a worker runs on.
struct WorkerTargets {
    messenger::Bus bus;
    std::vector<std::string> transports{};
};

/// Turns what the user typed into options, with no connection. Throws `UsageError` or `InvalidArgument`.
class Resolver {
public:
    /// `amqp_defaults` are DSN options that hold where neither the DSN nor the config gives them.
    explicit Resolver(const std::optional<ConfigPath>& config, Table amqp_defaults = {});

    /// A DSN, `-`, a transport's name, or such a name plus `.undecodable` or `.suspect`.
    [[nodiscard]] Target one(const std::optional<std::string>& name) const;
    /// The same, or with `--parked` or `--undecodable` the queue in which its worker leaves such messages.
    [[nodiscard]] Target chosen(const TargetArguments& arguments) const;
    /// For one DSN, or for transports of the config. `delays` replace their retry strategies.
    [[nodiscard]] WorkerTargets for_worker(const std::vector<std::string>& names,
                                           const std::optional<RetryDelays>& delays = {}) const;
    /// With no name, every AMQP and SQL transport of the config.
    [[nodiscard]] Targets one_or_all(const std::optional<std::string>& name) const;

    /// None without a config.
    [[nodiscard]] const std::vector<messenger::TransportConfig>& transports() const { return config_.transports; }
    /// Null without a config.
    [[nodiscard]] messenger::Bus* bus() { return bus_ ? &*bus_ : nullptr; }

private:
    /// Throws unless the config has that transport.
    void require_transport(const std::string& name) const;
    [[nodiscard]] bool has_transport(const std::string& name) const;
    [[nodiscard]] Target from_dsn(const std::string& dsn) const;
    [[nodiscard]] Target from_config(const std::string& name) const;
    [[nodiscard]] messenger::Config with_defaults(messenger::Config config) const;

    Table amqp_defaults_;
    bool is_project_ = false;
    messenger::Config config_;
    std::optional<messenger::Bus> bus_;
};

/// Such as `redis://` or `sync://`: nothing is wrong with it, but it has no queue that we could look at.
bool has_other_scheme(std::string_view dsn);

/// Turns off the size guard, which would destroy a large message unseen, unless TARGET asks for it.
Table no_size_guard();

/// The queues that a worker keeps beside those of `options`, such as the ones with the suffix `.undecodable`.
Options queues_beside(Options options, std::string_view suffix);

/// A worker may make such a queue only when it needs it. This asks the broker, and leaves out the missing ones unless
/// all are. Other targets stay as they are.
Target without_unused_queues(Target target, const std::stop_token& stop);

std::vector<std::string> queue_names(const Options& options);
/// The same, but throws a `UsageError` if there are none.
std::vector<std::string> required_queue_names(const Options& options);
/// The queues with their settings, where the first partition stands for all.
std::vector<QueueOptions> queues_to_review(const Options& options);
/// The options for counting one of those queues alone.
Options with_only_queue(Options options, const std::string& queue);

/// For people, with no secret: "rabbit:5672, vhost /", or "postgresql://app@db/shop, table messenger_messages".
std::string place_of(const Options& options);
std::string place_of(const sql::Options& options);
/// A missing table counts as empty, so a mistyped path or name needs these words.
std::string no_table_at(const sql::Options& options);

/// Whether the broker lacks a queue or an exchange.
bool is_not_found(const std::exception& error);

/// The error's text, and the command that helps with its kind if there is one.
std::string with_next_step(const std::exception& error);

/// A transport that gives a broker which does not answer two seconds to say goodbye, instead of `rpc_timeout`.
class QuickClosingTransport : public Transport {
public:
    using Transport::Transport;
    ~QuickClosingTransport();
};

} // namespace consoomer::cli
