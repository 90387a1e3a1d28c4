#pragma once

#include <consoomer/errors.hpp>
#include <consoomer/field.hpp>

#include <filesystem>
#include <optional>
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

    [[nodiscard]] bool is_null() const noexcept { return kind == Kind::scalar && value == Field{}; }
    /// The child under one of Symfony's own keys, in which a dash counts as an underscore. Null if it is absent or
    /// null.
    [[nodiscard]] const YamlNode* find(std::string_view name) const;
    /// The children of a map, or none for null or `[]`. Throws for anything else.
    [[nodiscard]] const std::vector<YamlNode>& entries() const;
    /// Throws for any other key.
    void allow_keys(const std::vector<std::string_view>& names) const;

    [[nodiscard]] InvalidArgument refusal(const std::string& reason) const {
        return InvalidArgument{location + ": " + reason};
    }
};

/// Throws `InvalidArgument`, naming the file and the line.
YamlNode read_yaml(const std::filesystem::path& file);

/// The bytes of a file of at most 1 MiB. Throws `InvalidArgument`.
std::string read_small_file(const std::filesystem::path& file);

/// The number that all of `text` spells, as YAML does; nothing if it spells none.
std::optional<Field> yaml_number(std::string_view text);

} // namespace consoomer::detail::messaging
