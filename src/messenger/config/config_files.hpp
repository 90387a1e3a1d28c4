#pragma once

#include "placeholders.hpp"
#include "yaml_tree.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace consoomer::detail::messaging {

/// What was read from an application's YAML files.
struct ConfigFiles {
    /// The top level of each file, followed by its `when@` section, in the order in which Symfony loads them.
    std::vector<YamlNode> sections{};
    std::vector<std::string> warnings{};
};

// Both define the files' parameters in `placeholders`, and throw `InvalidArgument`.
ConfigFiles read_one_file(const std::filesystem::path& file, const Application& application,
                          Placeholders& placeholders);
/// The files in `config` that Symfony's kernel loads, and those that they import.
ConfigFiles read_config_folder(const std::filesystem::path& config, const Application& application,
                               Placeholders& placeholders);

} // namespace consoomer::detail::messaging
