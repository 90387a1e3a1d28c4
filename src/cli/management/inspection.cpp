#include "inspector.hpp"

#include "queue_activity.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

/// Printable ASCII, whatever it holds, so that what a terminal shows is what a shell reads.
std::string shell_word(std::string_view word) {
    constexpr std::string_view plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_";
    if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) {
        return std::string{word};
    }
    const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
    const bool simple = std::ranges::all_of(word, is_printable);
    std::string quoted = simple ? "'" : "$'";
    for (const char c : word) {
        if (simple ? c != '\'' : is_printable(c) && c != '\'' && c != '\\') {
            quoted += c;
        } else {
            quoted += simple ? R"('\'')" : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
        }
    }
    return quoted + '\'';
}

std::string shell_line(std::string program, const std::vector<std::string>& words) {
    for (const std::string& word : words) {
        program.append(" ").append(shell_word(word));
    }
    return program;
}

} // namespace

bool inspect(const ManagementApi& api, const Options& options, bool for_worker,
             const std::function<void(const Finding&)>& report, const std::stop_token& stop) {
    return Inspector{api, options, report, stop}.run(for_worker);
}

bool Inspector::run(bool for_worker) {
    const std::string login = text_in(api_.get({"whoami"}, stop_), "name").value_or(api_.user());
    bool has_vhost = false;
    stage("management", fmt::format("{} answers to {}", api_.place(), login), [&] {
        // With pages and columns together, RabbitMQ 4.2 answers 500 for this list.
        for (const Json& vhost : api_.get({"vhosts"}, stop_, "columns=name")) {
            has_vhost = has_vhost || text_in(vhost, "name") == vhost_;
        }
        if (!has_vhost) {
            found(Level::failure, fmt::format("the API shows {} no vhost {}", login, vhost_),
                  "Check its name, and that this user has a permission in it. If it is new, create it.",
                  rabbitmqctl({"add_vhost", vhost_}));
        }
    });
    stage("alarms", "no node has a memory or disk alarm", [this] { check_alarms(); });
    if (!has_vhost) {
        return false;
    }
    stage("rights", options_.connection.user + " has those that TARGET takes", [&] { check_rights(for_worker); });
    read_queues();
    stage("bindings", "as TARGET has them", [this] { check_bindings(); });
    stage("policies", "none drops messages or harms delays", [this] {
        read_policies();
        std::vector<std::string> delay_queues;
        for (const auto& [name, queue] : policies_.empty() ? VhostActivity{} : read_activity(api_, vhost_, stop_)) {
            if (is_delay_queue_of(options_, name, queue)) {
                delay_queues.push_back(name);
            }
        }
        for (const bool by_operator : {false, true}) {
            check_delay_policies(by_operator, delay_queues);
            for (const auto& [name, facts] : queues_) {
                check_queue_policy(name, facts, by_operator);
            }
        }
    });
    stage("dead letter", "no dead-letter exchange leads nowhere", [this] {
        for (const auto& [name, facts] : queues_) {
            check_dead_letter_route(name, facts);
        }
    });
    return true;
}

void Inspector::stage(const std::string& name, const std::string& all_well, const std::function<void()>& check) {
    stage_ = name;
    found_something_ = false;
    check();
    if (!found_something_) {
        found(Level::ok, all_well);
    }
}

void Inspector::found(Level level, std::string detail, std::string advice, std::string command) {
    found_something_ = true;
    report_({level, stage_, std::move(detail), std::move(advice), std::move(command)});
}

void Inspector::read_queues() {
    std::vector<std::string> names;
    for (const QueueOptions& queue : detail::queues_of(options_.topology)) {
        names.push_back(queue.name);
    }
    if (!names.empty()) {
        names.push_back((options_.topology.partitions ? options_.topology.queue : names.front()) + ".failed");
    }
    for (const std::string& name : names) {
        if (auto facts = api_.find({"queues", vhost_, name}, stop_, "columns=name,type,arguments")) {
            queues_[name] = std::move(*facts);
        }
    }
}

std::string Inspector::rabbitmqctl(const std::vector<std::string>& words) {
    return shell_line("rabbitmqctl", words);
}

/// With a user and no password, curl asks for it.
std::string Inspector::curl(const std::string& method, ManagementApi::Path path, const Json& body) const {
    const std::string url = api_.place() + api_resource(path);
    std::vector<std::string> words{"-fsS", "-u", api_.user(), "-X", method, url};
    if (url.starts_with("https:") && !options_.tls.cacert.empty()) {
        words.insert(words.end(), {"--cacert", options_.tls.cacert});
    }
    if (!body.is_null()) {
        words.insert(words.end(), {"-H", "content-type:application/json", "-d",
                                   body.dump(-1, ' ', true, Json::error_handler_t::replace)});
    }
    return shell_line("curl", words);
}

} // namespace consoomer::cli
