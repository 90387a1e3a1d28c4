#pragma once

#include <consoomer/errors.hpp>
#include <consoomer/field.hpp>

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail::messaging {

/// A YAML value as Symfony would read it, with aliases and merge keys resolved, and with where it stands.
struct YamlNode {
    enum class Kind { scalar, list, map };

    Kind kind = Kind::scalar;
    /// Null, bool, `std::int64_t`, double or string.
    Field value{};
    /// An explicit tag such as `!php/const`.
    std::string tag{};
    /// Its key in a map.
    std::string key{};
    /// The file, the line and the keys that lead to it.
    std::string location{};
    std::vector<YamlNode> children{};
    /// When files are merged, it replaces an earlier one of its name and is not laid over it.
    bool replaces = false;

    [[nodiscard]] bool is_null() const noexcept { return kind == Kind::scalar && value == Field{}; }
    /// The child under one of Symfony's own keys, in which a dash counts as an underscore. Null if it is absent or
    /// null.
    [[nodiscard]] const YamlNode* find(std::string_view name) const;
    /// The same for several levels.
    [[nodiscard]] const YamlNode* descend(std::initializer_list<std::string_view> names) const;
    /// The children of a map, or none for null or `[]`. Throws for anything else.
    [[nodiscard]] const std::vector<YamlNode>& entries() const;
    /// The children of a list; or the node itself, for the settings that take one value or several.
    [[nodiscard]] std::span<const YamlNode> items() const;
    /// About how much memory it takes, with all beneath it.
    [[nodiscard]] std::size_t bytes() const;
    /// Throws for any other key.
    void allow_keys(const std::vector<std::string_view>& names) const;

    [[nodiscard]] InvalidArgument refusal(const std::string& reason) const {
        return InvalidArgument{location + ": " + reason};
    }
};

/// None for a null pointer.
const std::vector<YamlNode>& entries_of(const YamlNode* node);

/// A null node for a file that is empty. Throws `InvalidArgument`, naming the file and the line.
YamlNode read_yaml(const std::filesystem::path& file);

/// Throws `InvalidArgument`.
std::string read_small_file(const std::filesystem::path& file, std::size_t most_mebibytes = 1);

/// Whether it is a regular file. One that we may not look at counts, so that reading it gives the error.
bool is_present(const std::filesystem::path& file);

/// The number that all of `text` spells, as YAML does; nothing if it spells none.
std::optional<Field> yaml_number(std::string_view text);

} // namespace consoomer::detail::messaging
