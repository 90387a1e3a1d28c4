#pragma once

#include "target.hpp"

#include <string>

namespace consoomer::cli {

/// What can be done with one transport of a config. A reason is empty if it can be done.
struct Abilities {
    std::string transport{};
    /// For people, with no secret.
    std::string server{};
    /// Empty if only the application knows it.
    std::string format{};
    std::string failure_transport{};
    std::string why_not_inspect{};
    std::string why_not_send{};
    std::string why_not_work{};
    /// What a worker would do that may surprise.
    std::string remark{};
    /// Whether it is, or may be, a RabbitMQ or SQL transport with a queue, and still cannot be worked.
    bool misconfigured = false;
};

/// Makes no connection. The verdict on working comes from building the worker that `work` would.
Abilities abilities_of(const Resolver& resolver, const messenger::TransportConfig& transport);

} // namespace consoomer::cli
