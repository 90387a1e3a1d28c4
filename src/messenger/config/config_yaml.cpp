#include <consoomer/messenger/config.hpp>

#include "placeholders.hpp"
#include "yaml_tree.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

namespace consoomer::messenger {

using namespace detail::messaging;
using detail::in_quotes;

namespace {

constexpr std::string_view json_serializer = "messenger.transport.symfony_serializer";

std::optional<std::string> process_variable(const std::string& name) {
    const char* value = std::getenv(name.c_str());
    return value != nullptr ? std::optional<std::string>{value} : std::nullopt;
}

const YamlNode* descend(const YamlNode* node, std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) {
        node = node != nullptr ? node->find(key) : nullptr;
    }
    return node;
}

const std::vector<YamlNode>& entries_of(const YamlNode* node) {
    static const std::vector<YamlNode> none;
    return node != nullptr ? node->entries() : none;
}

/// `name: DSN` is short for `name: {dsn: DSN}`, which matters when a `when@` section is laid over it.
void expand_shorthand(YamlNode& messenger) {
    for (YamlNode& section : messenger.children) {
        for (YamlNode& transport : section.children) {
            if (section.key == "transports" && transport.kind == YamlNode::Kind::scalar && !transport.is_null()) {
                YamlNode dsn = transport;
                dsn.key = "dsn";
                transport = {.kind = YamlNode::Kind::map, .key = transport.key, .location = transport.location};
                transport.children.push_back(std::move(dsn));
            }
        }
    }
}

void lay_over(YamlNode& base, const YamlNode& top) {
    if (base.kind != YamlNode::Kind::map || top.kind != YamlNode::Kind::map) {
        base = top.is_null() && base.kind == YamlNode::Kind::map ? base : top;
        return;
    }
    std::map<std::string, std::size_t> places;
    for (std::size_t place = 0; place < base.children.size(); ++place) {
        places.emplace(base.children[place].key, place);
    }
    for (const YamlNode& child : top.children) {
        if (const auto found = places.find(child.key); found != places.end()) {
            lay_over(base.children[found->second], child);
        } else {
            base.children.push_back(child);
        }
    }
}

class Reader {
public:
    Reader(const std::filesystem::path& file, const Environment& environment) : placeholders_{environment} {
        const YamlNode root = read_yaml(file);
        const std::string app_env = environment("APP_ENV").value_or("prod");
        // The file is config/packages/messenger.yaml.
        const auto project =
            std::filesystem::absolute(file).lexically_normal().parent_path().parent_path().parent_path();
        kernel_ = {{"kernel.environment", app_env}, {"kernel.project_dir", project.string()}};
        for (const auto& [name, value] : kernel_) {
            placeholders_.define({.value = value, .key = name});
        }
        for (const YamlNode* section : {&root, root.find("when@" + app_env)}) {
            for (const YamlNode& parameter : entries_of(descend(section, {"parameters"}))) {
                placeholders_.define(parameter);
            }
            if (const YamlNode* found = descend(section, {"framework", "messenger"})) {
                YamlNode layer = *found;
                layer.allow_keys({"transports", "routing", "failure_transport", "serializer", "default_bus", "buses",
                                  "enabled", "reset_on_message", "stop_worker_on_signals"});
                expand_shorthand(layer);
                lay_over(messenger_, layer);
            }
        }
        if (messenger_.is_null()) {
            throw root.refusal("there is no 'framework:' with 'messenger:' and its settings below it");
        }
    }

    Config read() {
        Config config;
        for (const YamlNode& node : entries_of(messenger_.find("transports"))) {
            transport_names_.insert(node.key);
        }
        config.failure_transport = transport_name(messenger_.find("failure_transport"));
        config.bus_name = text(messenger_.find("default_bus"));
        for (const YamlNode& node : entries_of(messenger_.find("transports"))) {
            config.transports.push_back(transport(node));
        }
        for (const YamlNode& route : entries_of(messenger_.find("routing"))) {
            const YamlNode* senders = &route;
            if (route.kind == YamlNode::Kind::map) {
                route.allow_keys({"senders"});
                senders = route.find("senders");
            }
            std::vector<std::string>& names = config.routing[route.key];
            if (senders != nullptr && senders->kind == YamlNode::Kind::list) {
                for (const YamlNode& sender : senders->children) {
                    names.push_back(transport_name(&sender));
                }
            } else {
                names.push_back(transport_name(senders));
            }
            std::erase(names, "");
        }
        return config;
    }

    /// Symfony's stock SQLite URL names the kernel's parameters. Any other % in a URL is percent-encoding.
    [[nodiscard]] std::string with_kernel_parameters(std::string url) const {
        for (const auto& [name, value] : kernel_) {
            const std::string placeholder = '%' + name + '%';
            const std::string encoded = detail::dsn::percent_encoded(value, "/-._~");
            for (std::size_t at = 0; (at = url.find(placeholder, at)) != std::string::npos; at += encoded.size()) {
                url.replace(at, placeholder.size(), encoded);
            }
        }
        return url;
    }

private:
    /// Empty if it is absent or null.
    std::string text(const YamlNode* node) {
        const Field value = node != nullptr ? placeholders_.resolve(*node) : Field{};
        if (const auto number = value.integer()) {
            return std::to_string(*number);
        }
        if (node != nullptr && !value.text() && value != Field{}) {
            throw node->refusal("expected a text here");
        }
        return std::string{value.text().value_or("")};
    }

    std::string transport_name(const YamlNode* node) {
        std::string name = text(node);
        if (!name.empty() && !transport_names_.contains(name)) {
            const bool dsn = name.find_first_of(":@") != std::string::npos;
            throw node->refusal((dsn ? "this" : in_quotes(name)) + " is not the name of a transport in this file");
        }
        return name;
    }

    /// Runs `read`, and keeps the first refusal in `verdict` for when the transport is used.
    template <class Read>
    static void noting(std::string& verdict, Read read) {
        try {
            read();
        } catch (const InvalidArgument& error) {
            if (verdict.empty()) {
                verdict = error.what();
            }
        }
    }

    TransportConfig transport(const YamlNode& node) {
        TransportConfig transport{.name = node.key, .source = {.location = node.location}};
        TransportSource& source = transport.source;
        noting(source.unusable, [&] {
            transport.dsn = text(node.find("dsn"));
            node.allow_keys({"dsn", "options", "serializer", "retry_strategy", "failure_transport", "rate_limiter"});
            if (transport.dsn.empty()) {
                throw node.refusal("its dsn is missing or empty");
            }
            if (const YamlNode* options = node.find("options"); !entries_of(options).empty()) {
                transport.options = *placeholders_.resolve(*options).get_if<Table>();
            }
        });
        noting(source.foreign_format, [&] { require_json(node); });
        noting(source.unworkable,
               [&] { transport.failure_transport = transport_name(node.find("failure_transport")); });
        noting(source.unworkable, [&] {
            if (const YamlNode* limiter = node.find("rate_limiter")) {
                throw limiter->refusal("a rate limiter keeps its state in PHP, so a C++ worker cannot honour it");
            }
            if (const YamlNode* strategy = node.find("retry_strategy")) {
                transport.retry_strategy = retry_strategy(*strategy);
            }
        });
        return transport;
    }

    void require_json(const YamlNode& transport) {
        const YamlNode* chosen = transport.find("serializer");
        if (chosen == nullptr) {
            chosen = descend(&messenger_, {"serializer", "default_serializer"});
        }
        if (const std::string name = text(chosen); name != json_serializer) {
            throw(chosen != nullptr ? *chosen : transport)
                .refusal("the serializer of " + in_quotes(transport.key) + " is " +
                         (name.empty() ? "PHP's own" : in_quotes(name)) +
                         ", so PHP would delete our messages; set 'serializer: " + std::string{json_serializer} + "'");
        }
        const YamlNode* format = descend(&messenger_, {"serializer", "symfony_serializer", "format"});
        if (format != nullptr && text(format) != "json") {
            throw format->refusal("only json is supported, and PHP would delete our messages");
        }
    }

    double number(const YamlNode& node, double least, double most, const std::string& wanted) {
        std::optional<Field> value = placeholders_.resolve(node);
        if (const auto digits = value->text()) {
            value = yaml_number(std::string{*digits});
        }
        const auto whole = value ? value->integer() : std::nullopt;
        const double* real = value ? value->get_if<double>() : nullptr;
        const double result = real != nullptr ? *real : static_cast<double>(whole.value_or(-1));
        if (std::isnan(result) || result < least || result > most ||
            (wanted.starts_with("a whole") && std::floor(result) != result)) {
            throw node.refusal("expected " + wanted);
        }
        return result;
    }

    RetryStrategy retry_strategy(const YamlNode& node) {
        if (node.kind == YamlNode::Kind::scalar || node.find("service") != nullptr) {
            throw node.refusal("a C++ worker cannot run a PHP service; give max_retries, delay and multiplier");
        }
        node.allow_keys({"max_retries", "delay", "multiplier", "max_delay", "jitter", "service"});
        constexpr double huge = 1e18;
        RetryStrategy strategy;
        if (const YamlNode* count = node.find("max_retries")) {
            strategy.max_retries = static_cast<std::size_t>(number(*count, 0, huge, "a whole number, 0 or more"));
        }
        for (const auto& [key, field] : {std::pair{"delay", &strategy.delay}, {"max_delay", &strategy.max_delay}}) {
            if (const YamlNode* time = node.find(key)) {
                *field = std::chrono::milliseconds{
                    static_cast<std::int64_t>(number(*time, 0, huge, "a whole number of milliseconds, 0 or more"))};
            }
        }
        if (const YamlNode* multiplier = node.find("multiplier")) {
            strategy.multiplier = number(*multiplier, 1, huge, "a number, 1 or more");
        }
        if (const YamlNode* jitter = node.find("jitter")) {
            strategy.jitter = number(*jitter, 0, 1, "a number from 0 to 1");
        }
        return strategy;
    }

    Placeholders placeholders_;
    std::map<std::string, std::string> kernel_;
    YamlNode messenger_;
    std::set<std::string> transport_names_;
};

} // namespace

Config Config::from_yaml(const std::filesystem::path& file, const Environment& environment) {
    const Environment variables = environment ? environment : process_variable;
    Reader reader{file, variables};
    Config config = reader.read();
    // An environment that is given is the only one: a test must not reach the process's database.
    if (const auto url = variables("DATABASE_URL"); url || environment) {
        config.database_url = reader.with_kernel_parameters(url.value_or(""));
    }
    return config;
}

} // namespace consoomer::messenger
