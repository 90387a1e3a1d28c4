#include "settings_reader.hpp"

#include "doctrine.hpp"
#include "rate_limiters.hpp"
#include "scheme.hpp"

#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

using messenger::TransportConfig;

constexpr std::string_view json_serializer = "messenger.transport.symfony_serializer";
constexpr std::string_view php_serializer = "messenger.transport.native_php_serializer";
constexpr std::string_view default_serializer = "messenger.default_serializer";
constexpr double huge_number = 1e18;

/// Runs `read`, and keeps the first refusal in `verdict` for when the transport is used.
template <class Read>
void noting(std::string& verdict, Read read) {
    try {
        read();
    } catch (const InvalidArgument& error) {
        if (verdict.empty()) {
            verdict = error.what();
        }
    }
}

class SettingsReader {
public:
    SettingsReader(const MergedSettings& settings, const Application& application, Placeholders& placeholders)
        : settings_{settings}, messenger_{settings.messenger}, application_{application}, placeholders_{placeholders} {}

    messenger::Config read() && {
        const std::vector<YamlNode>& transports = entries_of(messenger_.find("transports"));
        for (const YamlNode& node : transports) {
            transport_names_.insert(node.key);
        }
        read_database_url();
        read_secrets();
        for (const YamlNode& node : transports) {
            config_.transports.push_back(transport(node));
        }
        refuse_to_work_outboxes();
        config_.failure_transport = sender_name(messenger_.find("failure_transport"));
        config_.bus_name = text(messenger_.find("default_bus"));
        config_.reject_redelivered_messages = placeholders_.flag(messenger_.find("reject_redelivered_messages"));
        for (const YamlNode& route : entries_of(messenger_.find("routing"))) {
            read_route(route);
        }
        return std::move(config_);
    }

private:
    std::string text(const YamlNode* node) { return placeholders_.text(node); }

    std::string transport_name(const YamlNode* node) {
        std::string name = text(node);
        if (!name.empty() && !transport_names_.contains(name)) {
            const bool dsn = name.find_first_of(":@") != std::string::npos;
            throw node->refusal((dsn ? "this" : in_quotes(name)) + " is not the name of a transport in " +
                                (application_.is_whole ? "the application's YAML files" : "this file"));
        }
        return name;
    }

    /// In an application that runs, an unknown name is a service or a bundle's transport, which spoils nothing else.
    std::string sender_name(const YamlNode* node) {
        const std::string name = text(node);
        if (application_.is_whole && !name.empty() && !transport_names_.contains(name) &&
            name.find_first_of(":@") == std::string::npos) {
            TransportConfig& unknown = config_.transports.emplace_back(TransportConfig{.name = name});
            noting(unknown.source.unusable, [&] { transport_name(node); });
            transport_names_.insert(name);
        }
        return transport_name(node);
    }

    void read_route(const YamlNode& route) {
        const YamlNode* senders = &route;
        if (route.kind == YamlNode::Kind::map) {
            route.allow_keys({"senders"});
            senders = route.find("senders");
        }
        std::vector<std::string>& names = config_.routing[route.key];
        for (const YamlNode& sender : senders != nullptr ? senders->items() : std::span<const YamlNode>{}) {
            names.push_back(sender_name(&sender));
        }
        std::erase(names, "");
    }

    void read_database_url() {
        noting(no_database_, [this] {
            if (const YamlNode* connection = own_connection("default")) {
                config_.database_url = url_of_connection(*connection, application_, placeholders_);
            } else if (const auto url = application_.variables("DATABASE_URL")) {
                config_.database_url = resolved_database_url(*url, application_);
            }
        });
    }

    /// One file alone may hold just a part of a connection's settings.
    [[nodiscard]] const YamlNode* own_connection(std::string_view name) const {
        return application_.is_whole ? settings_.connections.find(name) : nullptr;
    }

    /// `doctrine://default` stays, so that a program can still change `database_url`.
    void resolve_connection(TransportConfig& transport, const YamlNode& node) {
        const std::string_view dsn = dsn::trimmed(transport.dsn);
        const std::string_view address = dsn.substr(dsn.find("://") + 3);
        const std::string name{address.substr(0, address.find_first_of("/?"))};
        const YamlNode* connection = own_connection(name);
        if (name == "default" && !no_database_.empty()) {
            throw InvalidArgument{no_database_};
        }
        if (connection == nullptr && application_.is_whole && !settings_.connections.is_null()) {
            throw node.refusal("its dsn names a connection that doctrine.dbal does not have");
        }
        if (const YamlNode* options = connection != nullptr ? connection->find("options") : nullptr;
            options != nullptr && !options->children.empty() && warned_connections_.insert(name).second) {
            config_.warnings.push_back(options->location + ": PDO's options are not applied; if they ask for TLS, "
                                                           "say so in the database's URL too");
        }
        if (connection != nullptr && name != "default") {
            std::string url = url_of_connection(*connection, application_, placeholders_);
            if (const std::size_t mark = address.find('?'); mark != dsn::npos) {
                url.append(dsn::has(url, "?") ? "&" : "?").append(address.substr(mark + 1));
            }
            transport.dsn = std::move(url);
        }
    }

    /// A secret that cannot be had matters only to signed messages, which are then refused.
    void read_secrets() {
        const YamlNode stock{.value = "%env(APP_SECRET)%", .key = "kernel.secret"};
        YamlNode kernel_secret = settings_.secret.is_null() ? stock : settings_.secret;
        kernel_secret.key = stock.key;
        placeholders_.define(kernel_secret);
        std::string unknown;
        noting(unknown, [&] {
            const YamlNode* own = messenger_.descend({"serializer", "signing_secret"});
            std::vector<std::string> secrets;
            for (const YamlNode& secret : (own != nullptr && !own->items().empty() ? *own : kernel_secret).items()) {
                secrets.push_back(text(&secret));
            }
            std::erase(secrets, "");
            secrets_ = std::move(secrets);
        });
    }

    TransportConfig transport(const YamlNode& node) {
        TransportConfig transport{.name = node.key, .source = {.location = node.location}};
        TransportSource& source = transport.source;
        transport.signing.secrets = secrets_;
        noting(source.unusable, [&] { read_address(node, transport); });
        noting(source.foreign_format, [&] { read_format(node, transport); });
        noting(source.foreign_format, [&] { transport.signing.all_types = placeholders_.flag(node.find("sign")); });
        noting(source.unworkable,
               [&] { transport.failure_transport = transport_name(node.find("failure_transport")); });
        noting(source.unworkable, [&] { read_worker_settings(node, transport); });
        noting(source.unworkable, [&] { refuse_what_needs_php(node); });
        return transport;
    }

    void read_address(const YamlNode& node, TransportConfig& transport) {
        transport.dsn = text(node.find("dsn"));
        node.allow_keys({"dsn", "options", "serializer", "retry_strategy", "failure_transport", "rate_limiter",
                         "priority", "sign", "cooldown_strategy", "claim_check", "outbox", "inbox"});
        if (transport.dsn.empty()) {
            throw node.refusal("its dsn is missing or empty");
        }
        if (const YamlNode* options = node.find("options"); !entries_of(options).empty()) {
            transport.options = *placeholders_.resolve(*options).get_if<Table>();
        }
        if (scheme_of(transport.dsn) == "doctrine") {
            drop_second_query(transport);
            resolve_connection(transport, node);
        }
    }

    /// The standard DSN ends in `?auto_setup=0`, and files append `?queue_name=...` to it. PHP takes all that for
    /// false.
    void drop_second_query(TransportConfig& transport) {
        std::string& text = transport.dsn;
        const std::size_t option = text.find("auto_setup=");
        const std::size_t end = std::min(text.find('&', option), text.size());
        if (text.find('?', option) < end) {
            text.replace(option, end - option, "auto_setup=0");
            config_.warnings.push_back(
                transport.source.location +
                ": its dsn has a second '?', so the option after it is ignored, as it is in Symfony; write '&' there");
        }
    }

    void read_format(const YamlNode& node, TransportConfig& transport) {
        const YamlNode* chosen = node.find("serializer");
        if (const std::string own = text(chosen); own.empty() || own == default_serializer) {
            refuse_if_replaced(default_serializer);
            chosen = messenger_.descend({"serializer", "default_serializer"});
        }
        const std::string name = text(chosen);
        refuse_if_replaced(name.empty() ? php_serializer : name);
        if (name.empty() || name == php_serializer) {
            transport.format = messenger::Format::php;
            transport.source.chose_php = true;
            return;
        }
        if (name != json_serializer) {
            throw chosen->refusal(
                "the serializer of " + in_quotes(node.key) + " is " + in_quotes(name) +
                ", whose format only the application knows, so PHP would delete the messages that this program sends");
        }
        const YamlNode* format = messenger_.descend({"serializer", "symfony_serializer", "format"});
        if (format != nullptr && text(format) != "json") {
            throw format->refusal("only json is supported, and PHP would delete the messages that this program sends");
        }
        transport.snake_case_stamps = name_converter().ends_with("camel_case_to_snake_case");
    }

    void refuse_if_replaced(std::string_view serializer) const {
        const bool is_symfonys =
            serializer == default_serializer || serializer == php_serializer || serializer == json_serializer;
        if (const YamlNode* own = settings_.services.find(serializer);
            own != nullptr && is_symfonys && application_.is_whole) {
            throw own->refusal(
                "this service changes " + in_quotes(serializer) +
                " in a way that only the application knows, so PHP would delete the messages that this program sends");
        }
    }

    std::string name_converter() {
        const std::string service = text(messenger_.descend({"serializer", "symfony_serializer", "service"}));
        if (service.starts_with("serializer.")) {
            const std::string name = service.substr(service.find('.') + 1);
            return text(settings_.serializer.descend({"named_serializers", name, "name_converter"}));
        }
        return text(settings_.serializer.find("name_converter"));
    }

    void read_worker_settings(const YamlNode& node, TransportConfig& transport) {
        if (const YamlNode* priority = node.find("priority")) {
            transport.priority =
                static_cast<std::int64_t>(placeholders_.number(*priority, -huge_number, huge_number, "a whole number"));
        }
        if (const YamlNode* strategy = node.find("retry_strategy")) {
            strategy->allow_keys({"max_retries", "delay", "multiplier", "max_delay", "jitter", "service"});
            if (strategy->find("service") != nullptr) {
                transport.source.foreign_retries =
                    strategy->location + ": a C++ worker cannot run a PHP service; give max_retries, delay and "
                                         "multiplier here, set the strategy in the program, or use --retry-delays";
            }
            transport.retry_strategy = with_delays(*strategy, {});
            if (const YamlNode* count = strategy->find("max_retries")) {
                transport.retry_strategy.max_retries = count_in(*count, 0);
            }
        }
        if (const YamlNode* strategy = node.find("cooldown_strategy"); is_enabled(strategy)) {
            constexpr std::size_t default_threshold = 5;
            strategy->allow_keys(
                {"enabled", "failure_threshold", "delay", "multiplier", "max_delay", "jitter", "service"});
            if (strategy->find("service") != nullptr) {
                throw strategy->refusal("a C++ worker cannot run a PHP service; give failure_threshold and delay");
            }
            const YamlNode* threshold = strategy->find("failure_threshold");
            transport.cooldown_strategy = {threshold != nullptr ? count_in(*threshold, 1) : default_threshold,
                                           with_delays(*strategy, messenger::CooldownStrategy{}.pauses)};
        }
        if (const YamlNode* limiter = node.find("rate_limiter"); !text(limiter).empty()) {
            config_.rate_limiters.emplace(text(limiter), rate_limiter_named(*limiter, settings_, placeholders_));
            transport.rate_limiter = text(limiter);
        }
    }

    void refuse_what_needs_php(const YamlNode& node) {
        if (const YamlNode* claim_check = node.find("claim_check")) {
            throw claim_check->refusal("its large messages are in a cache pool that only PHP can read");
        }
        if (const YamlNode* inbox = node.find("inbox"); is_enabled(inbox)) {
            throw inbox->refusal("a C++ worker does not keep Symfony's record of handled messages, so it could handle "
                                 "one a second time");
        }
        if (const YamlNode* outbox = node.find("outbox")) {
            outboxes_.emplace(text(outbox), outbox);
        }
    }

    void refuse_to_work_outboxes() {
        for (TransportConfig& transport : config_.transports) {
            if (const auto found = outboxes_.find(transport.name); found != outboxes_.end()) {
                transport.source.unworkable =
                    found->second->location + ": the messages of an outbox are for PHP to forward, and not to handle";
            }
        }
    }

    bool is_enabled(const YamlNode* feature) {
        const YamlNode* enabled = feature != nullptr ? feature->find("enabled") : nullptr;
        return feature != nullptr && (enabled == nullptr || placeholders_.flag(enabled));
    }

    std::size_t count_in(const YamlNode& node, int least) {
        const std::string wanted = "a whole number, " + std::to_string(least) + " or more";
        return static_cast<std::size_t>(placeholders_.number(node, least, huge_number, wanted));
    }

    messenger::RetryStrategy with_delays(const YamlNode& node, messenger::RetryStrategy strategy) {
        for (const auto& [key, field] : {std::pair{"delay", &strategy.delay}, {"max_delay", &strategy.max_delay}}) {
            if (const YamlNode* time = node.find(key)) {
                *field = std::chrono::milliseconds{static_cast<std::int64_t>(
                    placeholders_.number(*time, 0, huge_number, "a whole number of milliseconds, 0 or more"))};
            }
        }
        if (const YamlNode* multiplier = node.find("multiplier")) {
            strategy.multiplier = placeholders_.number(*multiplier, 1, huge_number, "a number, 1 or more");
        }
        if (const YamlNode* jitter = node.find("jitter")) {
            strategy.jitter = placeholders_.number(*jitter, 0, 1, "a number from 0 to 1");
        }
        return strategy;
    }

    const MergedSettings& settings_;
    const YamlNode& messenger_;
    const Application& application_;
    Placeholders& placeholders_;
    messenger::Config config_;
    std::set<std::string> transport_names_;
    std::set<std::string> warned_connections_;
    /// The names that transports give as their `outbox`.
    std::map<std::string, const YamlNode*> outboxes_;
    std::vector<std::string> secrets_;
    /// Why the default connection has no URL, if it is configured.
    std::string no_database_;
};

} // namespace

messenger::Config config_of(const MergedSettings& settings, const Application& application,
                            Placeholders& placeholders) {
    return SettingsReader{settings, application, placeholders}.read();
}

} // namespace consoomer::detail::messaging
