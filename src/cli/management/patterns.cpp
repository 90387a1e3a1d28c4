#include "patterns.hpp"

#include <algorithm>
#include <regex>
#include <vector>

namespace consoomer::cli {
namespace {

std::vector<std::string_view> words_of_key(std::string_view key) {
    std::vector<std::string_view> words;
    for (std::size_t start = 0; !key.empty() && start <= key.size(); start += words.back().size() + 1) {
        words.push_back(key.substr(start, key.find('.', start) - start));
    }
    return words;
}

bool topic_takes(std::string_view binding_key, std::string_view routing_key) {
    const std::vector<std::string_view> words = words_of_key(routing_key);
    // Whether the binding's words so far can stand for that many of the key's.
    std::vector<bool> reached(words.size() + 1);
    reached[0] = true;
    for (const std::string_view wanted : words_of_key(binding_key)) {
        std::vector<bool> next(reached.size());
        next[0] = wanted == "#" && reached[0];
        for (std::size_t i = 1; i < next.size(); ++i) {
            next[i] =
                wanted == "#" ? reached[i] || next[i - 1] : reached[i - 1] && (wanted == "*" || wanted == words[i - 1]);
        }
        reached = std::move(next);
    }
    return reached.back();
}

} // namespace

std::optional<bool> pattern_matches(const std::string& pattern, const std::string& name) {
    constexpr std::size_t longest = 4096; // the compiler recurses
    // The broker has PCRE, in which these mean something else.
    for (const char* foreign : {"\\A", "\\z", "\\Z", "\\Q", "\\p", "\\P", "\\h", "\\K"}) {
        if (pattern.size() > longest || pattern.find(foreign) != std::string::npos) {
            return std::nullopt;
        }
    }
    auto syntax = std::regex::ECMAScript | std::regex::nosubs;
#ifdef __GLIBCXX__
    syntax |= std::regex_constants::__polynomial; // or a pattern such as (.*)*x would take years
#endif
    try {
        return std::regex_search(name, std::regex{pattern, syntax});
    } catch (const std::regex_error&) {
        return std::nullopt;
    }
}

std::string literal_pattern(std::string_view text) {
    std::string pattern;
    for (const char c : text) {
        pattern.append(std::string_view{"\\^$.|?*+()[]{}"}.find(c) != std::string_view::npos ? "\\" : "").push_back(c);
    }
    return pattern;
}

std::optional<bool> binding_takes(std::string_view exchange_type, std::string_view binding_key,
                                  std::string_view routing_key) {
    if (exchange_type == "fanout") {
        return true;
    }
    if (exchange_type == "direct") {
        return binding_key == routing_key;
    }
    return exchange_type == "topic" ? std::optional{topic_takes(binding_key, routing_key)} : std::nullopt;
}

} // namespace consoomer::cli
