#include "risks.hpp"

#include <consoomer/detail/config/effective_options.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

using Risks = std::vector<std::string>;

bool is_local(std::string_view host) {
    return host.empty() || host == "localhost" || host == "::1" || host.starts_with("127.") || host.starts_with('/');
}

void add_connection_risks(const Options& options, Risks& risks) {
    const bool remote = !std::ranges::all_of(options.connection.hosts, is_local, &Host::name);
    if (remote && !options.tls.enabled) {
        risks.emplace_back("The password and the messages cross the network unencrypted. Use TLS.");
    }
    if (remote && options.connection.user == "guest") {
        risks.emplace_back("The user is guest, which everyone knows. Give the service a user of its own.");
    }
    if (options.tls.enabled && options.tls.cacert.empty()) {
        risks.emplace_back("Any public CA can vouch for the broker. Pin yours with ssl_cacert.");
    }
    if (options.connection.heartbeat.count() == 0) {
        risks.emplace_back("With heartbeat=0 a dead connection can go unnoticed for hours. Remove it.");
    }
}

void add_publishing_risks(const Options& options, bool on_bus, Risks& risks) {
    if (options.publish.confirm_timeout == Duration::zero()) {
        risks.emplace_back("With confirm_timeout=0 a send can wait for ever. Give it a number of seconds.");
    } else if (!detail::send_waits_for_confirm(options.publish)) {
        // The bus always waits for confirms.
        risks.push_back(fmt::format("A send{} returns before the broker has the message, so a crash can lose it. "
                                    "Add confirm_timeout=5.",
                                    on_bus ? " from PHP" : ""));
    }
    if (!options.publish.mandatory) {
        risks.emplace_back("With mandatory off, a message that reaches no queue is dropped silently. "
                           "Add mandatory=1, unless you broadcast.");
    }
    if (options.publish.delivery_mode == DeliveryMode::transient) {
        risks.emplace_back("With delivery_mode=1 messages are lost when the broker restarts. Remove it.");
    }
    if (options.delay.queue_type == QueueType::classic) {
        risks.emplace_back("With delay.queue_type=classic a broker crash can lose delayed messages. Use quorum.");
    }
}

void add_queue_risks(const QueueOptions& queue, QueueType delay_queues, Risks& risks) {
    const Table& arguments = queue.arguments;
    const auto add = [&](std::string_view risk) { risks.push_back(fmt::format("Queue {} {}", queue.name, risk)); };
    const QueueFlags flags = queue.flags.value_or(QueueFlags{});
    const bool dead_letters = arguments.contains("x-dead-letter-exchange");

    if (!flags.durable) {
        add("is not durable, so it and its messages are lost when the broker restarts.");
    }
    if (flags.auto_delete || flags.exclusive || arguments.contains("x-expires")) {
        add("is deleted with its messages when its consumers go (auto-delete, exclusive or x-expires).");
    }
    if (arguments.contains("x-message-ttl") && !dead_letters) {
        add("drops messages older than x-message-ttl. Add an x-dead-letter-exchange to keep them.");
    }
    if ((arguments.contains("x-max-length") || arguments.contains("x-max-length-bytes")) && !dead_letters &&
        arguments.text("x-overflow").value_or("drop-head") == "drop-head") {
        add("drops its oldest messages when it is full. Set x-overflow=reject-publish.");
    }
    if (delay_queues == QueueType::classic && arguments.text("x-overflow") == "reject-publish") {
        add("refuses messages when it is full, and a classic delay queue drops a retry or a delayed message that falls "
            "due then. Set delay.queue_type=quorum.");
    }
    if (arguments.text("x-queue-type") == "quorum" && !dead_letters) {
        add("is a quorum queue, where RabbitMQ 4 drops a message after its delivery limit of 20, and prefetched "
            "deliveries count. Add an x-dead-letter-exchange, unless a policy does.");
    }
}

void add_sql_risks(const sql::Options& options, Risks& risks) {
    const auto mode = options.database.parameters.find("sslmode");
    const bool insists_on_tls =
        mode != options.database.parameters.end() && (mode->second == "require" || mode->second.starts_with("verify"));
    if (!is_local(options.database.host) && !insists_on_tls) {
        risks.emplace_back("The connection may be unencrypted. Add sslmode=verify-full.");
    }
    if (options.redeliver_timeout < std::chrono::minutes{1}) {
        risks.emplace_back("With redeliver_timeout under a minute, a message is handled twice if a slow "
                           "worker does not renew its claim. Raise it.");
    }
}

} // namespace

std::vector<std::string> risks_of(const Target& target) {
    Risks risks;
    if (const auto* database = std::get_if<sql::Options>(&target.options)) {
        add_sql_risks(*database, risks);
        return risks;
    }
    const bool on_bus = !target.transport.empty();
    const auto& options = std::get<Options>(target.options);
    add_connection_risks(options, risks);
    add_publishing_risks(options, on_bus, risks);
    for (const QueueOptions& queue : queues_to_review(options)) {
        add_queue_risks(queue, detail::delay_queue_type_of(options), risks);
    }
    if (on_bus && target.failure_transport.empty()) {
        risks.emplace_back("A message is dropped when its retries end. Give the transport a failure_transport.");
    }
    return risks;
}

} // namespace consoomer::cli
