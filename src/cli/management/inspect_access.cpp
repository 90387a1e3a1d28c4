// Whether the broker lets a program work: its alarms, and the user's rights.
#include "inspector.hpp"

#include "patterns.hpp"
#include "queue_activity.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace consoomer::cli {
namespace {

bool is_beyond_the_login(const ManagementError& error) {
    return error.status == 401 || error.status == 403;
}

/// In the order of `rabbitmqctl set_permissions`.
enum Right : std::size_t { configure_right, write_right, read_right };
constexpr std::array<const char*, 3> right_names{"configure", "write", "read"};

struct NeededRight {
    Right right;
    std::string name;
    /// It stands for `name`, and for the others of its kind.
    std::string pattern = '^' + literal_pattern(name) + '$';
};

using NeededRights = std::vector<NeededRight>;

std::string exchange_for_rights(std::string_view name) {
    return std::string{name.empty() ? detail::default_exchange_alias : name};
}

void add_rights_to_declare(const detail::Declaration& step, NeededRights& needed) {
    using Kind = detail::Declaration::Kind;
    if (step.kind == Kind::queue_binding || step.kind == Kind::exchange_binding) {
        needed.push_back({write_right, step.name});
        needed.push_back({read_right, step.source});
    } else if (!step.passive) {
        needed.push_back({configure_right, step.name});
        if (const auto next =
                step.arguments.text(step.kind == Kind::queue ? "x-dead-letter-exchange" : "alternate-exchange")) {
            needed.push_back({read_right, step.name});
            needed.push_back({write_right, exchange_for_rights(*next)});
        }
    }
}

/// Without these, the first use fails.
NeededRights rights_to_start(const Options& options, bool for_worker) {
    NeededRights needed;
    const std::vector<QueueOptions> queues = detail::queues_of(options.topology);
    for (const QueueOptions& queue : queues) {
        needed.push_back({read_right, queue.name});
    }
    if (queues.empty() || for_worker) {
        needed.push_back({write_right, exchange_for_rights(queues.empty() ? options.topology.exchange : "")});
    }
    for (const auto& step :
         options.topology.auto_setup ? detail::full_plan(options.topology) : detail::Declarations{}) {
        add_rights_to_declare(step, needed);
    }
    return needed;
}

/// A plain consumer does without these. They follow the table in docs/permissions.md.
NeededRights rights_to_send_and_retry(const Options& options) {
    const std::string entry = detail::delay_exchange_of(options);
    const std::vector<QueueOptions> queues = detail::queues_of(options.topology);
    NeededRights needed{{write_right, options.topology.exchange}, {write_right, entry}};
    if (!queues.empty()) {
        needed.push_back({write_right, exchange_for_rights("")});
    }
    if (options.delay.strategy == DelayStrategy::ladder) {
        for (const QueueOptions& queue : queues) {
            needed.push_back({write_right, queue.name});
            needed.push_back({read_right, entry + ".out"});
        }
    }
    if (!options.topology.auto_setup) {
        return needed;
    }
    for (const Right right : {configure_right, write_right, read_right}) {
        needed.push_back({right, entry + ".out", '^' + literal_pattern(entry) + "($|\\.)"});
        if (options.delay.strategy == DelayStrategy::queue) {
            needed.push_back({right, delay_queue_name(options, "1000", ""),
                              '^' + delay_queue_name(options, "[0-9]+", ".*", literal_pattern)});
        }
    }
    return needed;
}

/// Widens `granted` by what it lacks, and names that. Nothing if a pattern cannot be read.
std::optional<std::vector<std::string>> grant_missing(const NeededRights& needed, std::array<std::string, 3>& granted) {
    std::array<std::vector<std::string>, 3> names;
    std::array<std::string, 3> widened = granted;
    for (const auto& [right, name, pattern] : needed) {
        const std::optional<bool> has = granted[right].empty() ? false : pattern_matches(granted[right], name);
        if (!has) {
            return std::nullopt;
        }
        if (!*has && std::ranges::find(names[right], name) == names[right].end()) {
            names[right].push_back(name);
            widened[right] += (widened[right].empty() ? "" : "|") + pattern;
        }
    }
    granted = widened;
    std::vector<std::string> missing;
    for (std::size_t right = 0; right < names.size(); ++right) {
        if (!names[right].empty()) {
            missing.push_back(fmt::format("{} on {}", right_names[right], fmt::join(names[right], ", ")));
        }
    }
    return missing;
}

} // namespace

void Inspector::check_alarms() {
    Json nodes;
    try {
        nodes = api_.get({"nodes"}, stop_, "columns=name,running,mem_alarm,mem_used,disk_free_alarm,disk_free");
    } catch (const ManagementError& error) {
        if (!is_beyond_the_login(error)) {
            throw;
        }
        check_alarms_without_monitoring();
        return;
    }
    for (const Json& node : nodes) {
        const std::string name = text_in(node, "name").value_or("");
        const auto megabytes = [&node](const char* bytes, double factor) {
            return fmt::format("{:.0f}MB", number_at(node, {bytes}).value_or(0) * factor / 1e6);
        };
        if (field_at(node, {"running"}) == false) {
            found(Level::warning, fmt::format("Node {} is not running", name), "Start it, and look at its log.",
                  rabbitmqctl({"-n", name, "start_app"}));
        }
        if (field_at(node, {"mem_alarm"}) == true) {
            found(Level::failure, fmt::format("node {} has a memory alarm, so the broker takes no messages", name),
                  "Drain the longest queues; consumers still work. If the machine has memory to spare, raise the limit "
                  "until the next restart.",
                  rabbitmqctl({"-n", name, "set_vm_memory_high_watermark", "absolute", megabytes("mem_used", 2)}));
        }
        if (field_at(node, {"disk_free_alarm"}) == true) {
            found(Level::failure, fmt::format("node {} has a disk alarm, so the broker takes no messages", name),
                  fmt::format(
                      "Free disk space, of which {} are left. To gain time, lower the limit until the next restart.",
                      megabytes("disk_free", 1)),
                  rabbitmqctl({"-n", name, "set_disk_free_limit", megabytes("disk_free", 0.5)}));
        }
    }
    if (!found_something_) { // the nodes' figures lag
        check_alarms_without_monitoring();
    }
}

void Inspector::check_alarms_without_monitoring() {
    try {
        static_cast<void>(api_.get({"health", "checks", "alarms"}, stop_));
    } catch (const ManagementError& error) {
        if (error.status != 503) {
            throw;
        }
        found(
            Level::failure, "a node has a memory or disk alarm, so the broker takes no messages",
            "Free disk space or drain the longest queues; consumers still work. This command shows which alarm it is.",
            "rabbitmq-diagnostics alarms");
    }
}

void Inspector::check_rights(bool for_worker) {
    const std::string& user = options_.connection.user;
    const auto not_tried = [&](const std::string& reason) {
        found(Level::warning, "Not tried: " + reason, "This command lists the user's rights.",
              rabbitmqctl({"list_permissions", "-p", vhost_}));
    };
    std::optional<Json> permission;
    try {
        if (user.empty() || options_.tls.sasl_method == SaslMethod::external ||
            !api_.find({"users", user}, stop_, "columns=name")) {
            not_tried(
                "the user is not in the broker's own list, as with OAuth 2 or LDAP, or is named by a certificate");
            return;
        }
        permission = api_.find({"permissions", vhost_, user}, stop_);
    } catch (const ManagementError& error) {
        if (!is_beyond_the_login(error)) {
            throw;
        }
        not_tried("the API shows rights only to an administrator, whose login can go into the URL");
        return;
    }
    std::array<std::string, 3> granted;
    for (std::size_t right = 0; permission && right < granted.size(); ++right) {
        granted[right] = text_in(*permission, right_names[right]).value_or("");
    }
    for (const bool vital : {true, false}) {
        const auto missing =
            grant_missing(vital ? rights_to_start(options_, for_worker) : rights_to_send_and_retry(options_), granted);
        if (!missing) {
            not_tried("a pattern of the user's rights is too long, or has syntax that only the broker knows");
            return;
        }
        if (!missing->empty()) {
            found(vital ? Level::failure : Level::warning,
                  fmt::format("{} {} lacks these rights: {}", vital ? "user" : "To send, delay and retry, user", user,
                              fmt::join(*missing, "; ")),
                  vital ? "Grant them. With auto_setup=0, a program needs none to declare."
                        : "Grant them, unless the program never does those things.",
                  rabbitmqctl({"set_permissions", "-p", vhost_, user, granted[0], granted[1], granted[2]}));
        }
    }
}

} // namespace consoomer::cli
