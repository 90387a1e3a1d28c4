#include "glob.hpp"

#include "yaml_tree.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <map>
#include <span>
#include <string>

namespace consoomer::detail::messaging {

namespace {

bool matches_wildcards(std::string_view pattern, std::string_view name) {
    std::size_t at = 0;
    std::size_t after_star = dsn::npos;
    std::size_t star_end = 0;
    for (std::size_t place = 0; place < name.size();) {
        if (at < pattern.size() && pattern[at] == '*') {
            after_star = ++at;
            star_end = place;
        } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[place])) {
            ++at;
            ++place;
        } else if (after_star != dsn::npos) {
            at = after_star;
            place = ++star_end;
        } else {
            return false;
        }
    }
    return pattern.find_first_not_of('*', at) == dsn::npos;
}

/// With each number padded to one width, so that plain comparison orders by value.
std::string natural_key(std::string_view path) {
    constexpr std::size_t width = 20;
    std::string key;
    while (!path.empty()) {
        const std::size_t digits = std::min(path.find_first_not_of("0123456789"), path.size());
        key.append(digits > 0 && digits < width && path.front() != '0' ? width - digits : 0, '0');
        key += path.substr(0, std::max<std::size_t>(digits, 1));
        path.remove_prefix(std::max<std::size_t>(digits, 1));
    }
    return key;
}

// NOLINTBEGIN(misc-no-recursion): bounded by the pattern's length and by the system's longest path
class GlobSearch {
public:
    void search(const std::filesystem::path& folder, const std::string& pattern) {
        count(folder);
        const std::size_t close = pattern.find('}');
        const std::size_t open = close == dsn::npos ? close : pattern.rfind('{', close);
        if (open == dsn::npos) {
            const std::filesystem::path given = platform::to_path(pattern);
            descend(given.has_root_directory() ? given.root_path() : folder,
                    dsn::split(platform::to_text(given.relative_path()), '/'));
            return;
        }
        const std::string choices = pattern.substr(open + 1, close - open - 1);
        for (const std::string_view choice : dsn::split(choices, ',')) {
            search(folder, pattern.substr(0, open).append(choice).append(pattern, close + 1));
        }
    }

    [[nodiscard]] std::vector<std::filesystem::path> files() const {
        std::vector<std::filesystem::path> all;
        for (const auto& [key, file] : found_) {
            all.push_back(file);
        }
        return all;
    }

private:
    void count(const std::filesystem::path& folder) {
        constexpr std::size_t most_steps = 20'000;
        if (++steps_ > most_steps) {
            throw InvalidArgument{"the search gave up after 20,000 entries, at " +
                                  printable(platform::to_text(folder))};
        }
    }

    void descend(const std::filesystem::path& path, std::span<const std::string_view> segments) {
        count(path);
        if (segments.empty() && is_present(path)) {
            found_.emplace(natural_key(platform::to_text(path)), path);
            return;
        }
        const std::string_view segment = segments.empty() ? "*" : segments.front();
        const auto rest = segments.subspan(segments.empty() ? 0 : 1);
        if (!is_glob(segment)) {
            descend(segment.empty() ? path : path / platform::to_path(segment), rest);
            return;
        }
        if (segment == "**") {
            descend(path, rest);
        }
        std::error_code error;
        for (std::filesystem::directory_iterator entry{path, error}, end; !error && entry != end;
             entry.increment(error)) {
            count(path);
            const std::string name = platform::to_text(entry->path().filename());
            if (!name.starts_with('.') && matches_wildcards(segment, name)) {
                descend(entry->path(), segment == "**" ? segments : rest);
            }
        }
        if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
            throw InvalidArgument{"cannot list " + printable(platform::to_text(path)) + ": " + error.message()};
        }
    }

    std::map<std::string, std::filesystem::path> found_;
    std::size_t steps_ = 0;
};
// NOLINTEND(misc-no-recursion)

} // namespace

bool is_glob(std::string_view pattern) {
    return pattern.find_first_of("*?{") != dsn::npos;
}

std::vector<std::filesystem::path> glob_files(const std::filesystem::path& folder, std::string_view pattern) {
    constexpr std::size_t longest = 1000;
    if (pattern.size() > longest) {
        throw InvalidArgument{"the path is longer than 1000 bytes"};
    }
    GlobSearch search;
    search.search(folder, std::string{pattern});
    return search.files();
}

} // namespace consoomer::detail::messaging
