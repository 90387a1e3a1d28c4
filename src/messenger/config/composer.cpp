#include "composer.hpp"

#include "yaml_tree.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <nlohmann/json.hpp>

#include <array>

namespace consoomer::detail::messaging {

namespace {

template <class Read>
void with_composer_file(const std::filesystem::path& file, Read read) {
    constexpr std::size_t most_mebibytes = 16;
    try {
        if (is_present(file)) {
            read(nlohmann::json::parse(read_small_file(file, most_mebibytes)));
        }
    } catch (const nlohmann::json::exception&) {
        throw InvalidArgument{printable(platform::to_text(file)) + " is not the JSON that Composer expects"};
    }
}

/// Dotenv changed in 6.4.35, 7.4.7 and 8.0.7. A branch such as `7.4.x-dev` counts as its latest release.
bool expands_last(std::string_view version) {
    using Version = std::array<unsigned, 3>;
    constexpr unsigned latest = 1000;
    Version number{latest, latest, latest};
    const std::vector<std::string_view> parts = dsn::split(version.substr(version.starts_with('v') ? 1 : 0), '.');
    for (std::size_t place = 0; place < std::min(parts.size(), number.size()); ++place) {
        number.at(place) = dsn::to_number<unsigned>(parts[place]).value_or(latest);
    }
    return number >= (number[0] <= 6 ? Version{6, 4, 35} : number[0] == 7 ? Version{7, 4, 7} : Version{8, 0, 7});
}

} // namespace

DotenvRules dotenv_rules_of(const std::filesystem::path& folder) {
    using Pointer = nlohmann::json::json_pointer;
    DotenvRules rules;
    with_composer_file(folder / "composer.json", [&rules](const nlohmann::json& json) {
        rules.path = json.value(Pointer{"/extra/runtime/disable_dotenv"}, false)
                         ? ""
                         : json.value(Pointer{"/extra/runtime/dotenv_path"}, rules.path);
        rules.overload = json.value(Pointer{"/extra/runtime/dotenv_overload"}, false);
    });
    with_composer_file(folder / "composer.lock", [&rules](const nlohmann::json& json) {
        for (const nlohmann::json& package : json.at("packages")) {
            if (package.at("name") == "symfony/dotenv") {
                rules.expands_last = expands_last(package.at("version").get<std::string>());
            }
        }
    });
    return rules;
}

} // namespace consoomer::detail::messaging
