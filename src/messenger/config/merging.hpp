#pragma once

#include "placeholders.hpp"
#include "yaml_tree.hpp"

#include <vector>

namespace consoomer::detail::messaging {

/// The parts of an application's configuration that concern us, with their shorthands written out. Each is null if no
/// file has it.
struct MergedSettings {
    /// The keys of these names under `framework`. Since Symfony 8.2 the first four may be at the top.
    YamlNode messenger{};
    YamlNode rate_limiter{};
    YamlNode cache{};
    YamlNode serializer{};
    YamlNode secret{};
    /// Doctrine's, by name.
    YamlNode connections{};
    /// The ids of the services that the application defines itself or decorates.
    YamlNode services{};
};

/// Lays each section over those before it, as Symfony does. Throws `InvalidArgument`.
MergedSettings merge_sections(const std::vector<YamlNode>& sections, Placeholders& placeholders);

} // namespace consoomer::detail::messaging
