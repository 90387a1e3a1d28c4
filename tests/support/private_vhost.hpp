#pragma once

#include "broker.hpp"
#include "paths.hpp"
#include "peer.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace consoomer::testing {

/// The first line of docs/permissions.md that starts so. Tests run what that page tells administrators.
inline std::string documented_line(const std::string& start) {
    std::ifstream page{source_path("docs/permissions.md")};
    for (std::string line; std::getline(page, line);) {
        if (line.starts_with(start)) {
            return line;
        }
    }
    throw std::runtime_error{"docs/permissions.md has no line that starts with " + start};
}

/// A vhost on the shared broker, with its users and policies. They are made in one call, as each costs a second of CPU.
class PrivateVhost {
public:
    PrivateVhost() {
        call("rabbit_vhost:add", {name});
        call("rabbit_auth_backend_internal:set_permissions", {"guest", name, ".*", ".*", ".*"});
    }
    PrivateVhost(const PrivateVhost&) = delete;
    PrivateVhost& operator=(const PrivateVhost&) = delete;

    ~PrivateVhost() {
        try {
            for (const std::string& user : users_) {
                call("rabbit_auth_backend_internal:delete_user", {user});
            }
            call("rabbit_vhost:delete", {name});
            create();
        } catch (const std::exception& error) {
            std::fputs(error.what(), stderr);
        }
    }

    /// Returns a user who has the rights of these rows of the documented table, and no others.
    std::string add_user_for(const std::vector<std::string>& tasks) {
        std::vector<std::string> patterns(3, "^$");
        for (const std::string& task : tasks) {
            const std::string row = documented_line("| " + task + " |");
            std::size_t cell = row.find('|', 1);
            for (std::string& pattern : patterns) {
                const std::size_t end = row.find('|', cell + 1);
                pattern += pattern_of(row.substr(cell, end - cell));
                cell = end;
            }
        }
        std::string user = fmt::format("{}-{}", name, users_.size());
        call("rabbit_auth_backend_internal:add_user", {user, "guest"});
        call("rabbit_auth_backend_internal:set_permissions", {user, name, patterns[0], patterns[1], patterns[2]});
        users_.push_back(user);
        return user;
    }

    struct Policy {
        std::string pattern{};
        std::string definition{};
        std::string priority = "0";
        std::string apply_to = "all";
        bool by_operator = false;
    };

    void add_policy(const Policy& policy) {
        call(policy.by_operator ? "rabbit_policy:parse_set_op" : "rabbit_policy:parse_set",
             {name, std::to_string(script_.size()), policy.pattern, policy.definition, policy.priority,
              policy.apply_to});
    }

    /// Makes all that has been added.
    void create() { shared_broker().ctl({"eval", std::exchange(script_, {}) + "ok."}); }

    [[nodiscard]] std::string dsn(const std::string& user, const std::string& exchange,
                                  const std::string& query) const {
        return fmt::format("amqp-consoomer://{}:guest@127.0.0.1:{}/{}/{}?{}", user, shared_broker().port(), name,
                           exchange, query);
    }

    const std::string name = Peer{}.temporary_name("vhost");

private:
    /// For the names in backticks, in which `*` stands for any text.
    static std::string pattern_of(const std::string& cell) {
        std::string pattern;
        bool in_name = false;
        for (const char c : cell) {
            if (c == '`') {
                pattern += std::exchange(in_name, !in_name) ? "$" : "|^";
            } else if (in_name && (c == '*' || c == '.')) {
                pattern += c == '*' ? ".*" : "[.]";
            } else if (in_name) {
                pattern += c;
            }
        }
        return pattern;
    }

    void call(const std::string& function, const std::vector<std::string>& arguments) {
        script_ += "ok = " + function + "(";
        for (const std::string& argument : arguments) {
            script_ += "<<\"";
            for (const char c : argument) {
                script_.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
            }
            script_ += "\">>, ";
        }
        script_ += "<<\"tests\">>), ";
    }

    std::string script_;
    std::vector<std::string> users_;
};

} // namespace consoomer::testing
