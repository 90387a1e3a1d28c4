#pragma once

#include "inspection.hpp"
#include "json_fields.hpp"

#include <consoomer/detail/topology/topology_plan.hpp>

#include <map>
#include <set>
#include <vector>

namespace consoomer::cli {

/// The checks of `inspect`, and what they share.
class Inspector {
public:
    /// All must outlive it.
    Inspector(const ManagementApi& api, const Options& options, const std::function<void(const Finding&)>& report,
              std::stop_token stop)
        : api_{api}, options_{options}, report_{report}, stop_{std::move(stop)} {}

    bool run(bool for_worker);

private:
    using Json = nlohmann::json;
    using Level = Finding::Level;

    struct Policy {
        std::string name{};
        std::string pattern{};
        std::string apply_to{};
        std::int64_t priority = 0;
        Json definition{};
        bool by_operator = false;

        /// As in "operator policy limits".
        [[nodiscard]] std::string title() const { return (by_operator ? "operator policy " : "policy ") + name; }
    };

    // inspect_access.cpp
    void check_alarms();
    void check_alarms_without_monitoring();
    void check_rights(bool for_worker);

    // inspect_routes.cpp
    void check_bindings();
    void compare_bindings(const detail::Declarations& wanted, const Json& existing);
    void check_dead_letter_route(const std::string& queue, const Json& facts);
    [[nodiscard]] bool reaches_a_queue(const std::string& exchange, const std::optional<std::string>& key,
                                       std::set<std::string>& visited);
    /// A queue's argument `x-KEY`, or else its policy's KEY.
    [[nodiscard]] std::optional<std::string> queue_setting(const std::string& queue, const Json& facts,
                                                           const char* key) const;

    // inspect_policies.cpp
    void read_policies();
    /// The one that applies, or null. `kind` is "exchange", or a queue's type.
    [[nodiscard]] const Policy* policy_for(const std::string& name, const std::string& kind, bool by_operator) const;
    void check_delay_policies(bool by_operator, const std::vector<std::string>& delay_queues);
    void check_queue_policy(const std::string& queue, const Json& facts, bool by_operator);
    [[nodiscard]] std::string set_policy_command(const Policy& policy) const;

    // inspection.cpp
    /// Runs a check, and reports `all_well` unless it has reported something itself.
    void stage(const std::string& name, const std::string& all_well, const std::function<void()>& check);
    void found(Level level, std::string detail, std::string advice = {}, std::string command = {});
    void read_queues();
    [[nodiscard]] static std::string rabbitmqctl(const std::vector<std::string>& words);
    [[nodiscard]] std::string curl(const std::string& method, ManagementApi::Path path, const Json& body = {}) const;

    const ManagementApi& api_;
    const Options& options_;
    const std::string& vhost_ = options_.connection.vhost;
    const std::function<void(const Finding&)>& report_;
    std::stop_token stop_;
    std::string stage_;
    bool found_something_ = false;
    /// Those of the options' queues that exist, and the one in which a worker parks.
    std::map<std::string, Json> queues_;
    std::vector<Policy> policies_;
};

} // namespace consoomer::cli
