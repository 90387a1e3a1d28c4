#include "rate_limiters.hpp"

#include "text_editing.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// Zero for a word that is no unit. A month or a year is a long one, so that we are never faster than PHP.
double seconds_in(std::string_view unit) {
    constexpr double day = 86'400;
    using Unit = std::pair<std::string_view, double>;
    constexpr std::array<Unit, 11> units{{{"msec", 0.001},
                                          {"millisecond", 0.001},
                                          {"sec", 1},
                                          {"second", 1},
                                          {"min", 60},
                                          {"minute", 60},
                                          {"hour", 3600},
                                          {"day", day},
                                          {"week", 7 * day},
                                          {"month", 31 * day},
                                          {"year", 366 * day}}};
    unit.remove_suffix(unit.ends_with('s') ? 1 : 0);
    // NOLINTNEXTLINE(readability-qualified-auto): an array's iterator is no pointer in MSVC
    const auto found = std::ranges::find(units, unit, &Unit::first);
    return found != units.end() ? found->second : 0;
}

/// Such as "15 minutes" or "1 hour 30 minutes".
Duration interval_in(const YamlNode& parent, Placeholders& placeholders) {
    constexpr double longest = 10 * 366 * 86'400.0;
    const std::string text = dsn::lower_case(placeholders.text(parent.find("interval")));
    std::string_view rest = text;
    const auto take = [&rest](std::string_view set) {
        const std::string_view word = rest.substr(0, rest.find_first_not_of(set));
        rest = without_blanks(rest.substr(word.size()));
        return word;
    };
    double seconds = 0;
    for (take("+ "); !rest.empty() && seconds <= longest; take("+ ")) {
        const auto count = dsn::to_number<std::uint32_t>(take("0123456789"));
        const double unit = seconds_in(take("abcdefghijklmnopqrstuvwxyz"));
        seconds = count && unit > 0 ? seconds + (*count * unit) : 2 * longest;
    }
    if (seconds == 0 || seconds > longest) {
        throw parent.refusal("expected an interval of up to ten years, such as '1 second' or '15 minutes'");
    }
    return std::chrono::round<Duration>(std::chrono::duration<double>{seconds});
}

/// Follows a pool to its adapters.
// NOLINTNEXTLINE(misc-no-recursion): bounded by `steps`
bool stays_on_one_machine(const std::string& pool, const YamlNode& cache, Placeholders& placeholders, int& steps) {
    if (--steps < 0) {
        return false;
    }
    const YamlNode* adapters = nullptr;
    if (pool == "cache.app" || pool == "cache.system") {
        adapters = cache.find(pool.substr(pool.find('.') + 1));
    } else if (const YamlNode* own = cache.descend({"pools", pool})) {
        adapters = own->find("adapter") != nullptr ? own->find("adapter") : own->find("adapters");
        if (adapters == nullptr) {
            return own->find("provider") == nullptr && stays_on_one_machine("cache.app", cache, placeholders, steps);
        }
    } else if (pool == "cache.rate_limiter") {
        return stays_on_one_machine("cache.app", cache, placeholders, steps);
    } else {
        return pool == "cache.adapter.filesystem" || pool == "cache.adapter.array" || pool == "cache.adapter.apcu" ||
               pool == "cache.adapter.system";
    }
    return adapters == nullptr || std::ranges::all_of(adapters->items(), [&](const YamlNode& adapter) {
               return adapter.kind == YamlNode::Kind::scalar &&
                      stays_on_one_machine(placeholders.text(&adapter), cache, placeholders, steps);
           });
}

bool has_shared_storage(const YamlNode& limiter, const YamlNode& cache, Placeholders& placeholders) {
    if (const std::string service = placeholders.text(limiter.find("storage_service")); !service.empty()) {
        return !service.ends_with("InMemoryStorage");
    }
    const std::string pool = placeholders.text(limiter.find("cache_pool"));
    int steps = 32;
    return !stays_on_one_machine(pool.empty() ? "cache.rate_limiter" : pool, cache, placeholders, steps);
}

std::size_t limiter_count(const YamlNode& node, Placeholders& placeholders) {
    constexpr double million = 1e6;
    return static_cast<std::size_t>(placeholders.number(node, 1, million, "a whole number from 1 to 1,000,000"));
}

} // namespace

messenger::RateLimiterConfig rate_limiter_named(const YamlNode& name, const MergedSettings& settings,
                                                Placeholders& placeholders) {
    const YamlNode* limiter =
        settings.rate_limiter.children.empty() ? nullptr : settings.rate_limiter.find(placeholders.text(&name));
    if (limiter == nullptr) {
        throw name.refusal(in_quotes(placeholders.text(&name)) +
                           " is not under framework.rate_limiter in the files that were read; if it is in another, "
                           "read the application's folder (--project, from_project)");
    }
    const std::string policy = placeholders.text(limiter->find("policy"));
    if (policy == "no_limit") {
        return {};
    }
    if (policy != "fixed_window" && policy != "sliding_window" && policy != "token_bucket") {
        throw limiter->refusal("expected the policy fixed_window, sliding_window, token_bucket or no_limit");
    }
    if (has_shared_storage(*limiter, settings.cache, placeholders)) {
        throw limiter->refusal("this rate limiter keeps its count in storage that other machines may share, and a C++ "
                               "worker can only count for itself; give it a cache_pool with a local adapter, or work "
                               "the transport from PHP");
    }
    const YamlNode* limit = limiter->find("limit");
    const YamlNode* rate = policy == "token_bucket" ? limiter->find("rate") : limiter;
    if (limit == nullptr || rate == nullptr) {
        throw limiter->refusal(limit == nullptr ? "its limit is missing" : "its rate is missing");
    }
    const Duration period = interval_in(*rate, placeholders);
    if (policy != "token_bucket") {
        return {.rate = {limiter_count(*limit, placeholders), period}};
    }
    const YamlNode* amount = rate->find("amount");
    return {.rate = {amount != nullptr ? limiter_count(*amount, placeholders) : 1, period},
            .burst = limiter_count(*limit, placeholders)};
}

} // namespace consoomer::detail::messaging
