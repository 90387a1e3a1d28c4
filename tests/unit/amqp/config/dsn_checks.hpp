#pragma once

#include "support/catch.hpp"

#include <consoomer/dsn.hpp>
#include <consoomer/errors.hpp>

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace consoomer::testing {

/// Pairs of an input and a part of the error that it must get.
using Refusals = std::vector<std::pair<std::string, std::string>>;

/// The text of the `InvalidArgument` that `call` throws; empty if it returns.
inline std::string refusal_of(const std::function<void()>& call) {
    try {
        call();
    } catch (const InvalidArgument& error) {
        return error.what();
    }
    return {};
}

inline void check_refusals(const std::function<Options(const std::string&)>& parse, const Refusals& refusals) {
    for (const auto& refusal : refusals) {
        INFO(refusal.first.substr(0, 300));
        CHECK_THAT(refusal_of([&] { (void)parse(refusal.first); }), ContainsSubstring(refusal.second));
    }
}

inline Options parse_whole(const std::string& dsn) {
    return parse_dsn(dsn);
}

inline Options parse_query(const std::string& query) {
    return parse_dsn("amqp-consoomer://localhost/%2f/orders?" + query);
}

} // namespace consoomer::testing
