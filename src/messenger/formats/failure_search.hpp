#pragma once

#include "amqp/config/dsn_text.hpp"
#include <consoomer/messenger/failure_groups.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

// Selecting and grouping failed messages, wherever they are kept.
namespace consoomer::detail::messaging {

/// Whether the last error's text or class contains `text`, whatever the case of its ASCII letters.
inline bool error_contains(const messenger::History& history, std::string_view text) {
    const auto has = [wanted = dsn::lower_case(text)](std::string_view part) {
        return dsn::lower_case(part).find(wanted) != std::string::npos;
    };
    return history.error && (has(history.error->message) || has(history.error->exception_class));
}

class FailureCounter {
public:
    void add(std::int64_t id, const messenger::History& history) {
        constexpr std::size_t most_groups = 10'000;
        const auto error = history.error.value_or(messenger::ErrorDetails{});
        const std::tuple key{label(history.type), label(error.exception_class), label(error.message)};
        if (!places_.contains(key)) {
            if (places_.size() == most_groups) {
                ++result_.ungrouped;
                return;
            }
            places_.emplace(key, result_.groups.size());
            result_.groups.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), 0, id, id});
        }
        messenger::FailureGroup& same = result_.groups[places_.at(key)];
        ++same.count;
        same.last_id = id;
    }

    messenger::FailureGroups take() {
        std::ranges::stable_sort(result_.groups, std::greater{}, &messenger::FailureGroup::count);
        return std::move(result_);
    }

private:
    static std::string label(std::string_view text) {
        constexpr std::size_t longest = 500;
        std::size_t end = std::min(text.size(), longest);
        while (end > 0 && end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) {
            --end; // not within a character
        }
        return std::string{text.substr(0, end)};
    }

    messenger::FailureGroups result_;
    std::map<std::tuple<std::string, std::string, std::string>, std::size_t> places_;
};

} // namespace consoomer::detail::messaging
