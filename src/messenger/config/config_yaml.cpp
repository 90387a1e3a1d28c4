#include <consoomer/messenger/config.hpp>

#include "config_files.hpp"
#include "dotenv.hpp"
#include "merging.hpp"
#include "settings_reader.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/environment.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <utility>

namespace consoomer::messenger {

using namespace detail::messaging;
using detail::in_quotes;
using detail::printable;

namespace {

Config with_warnings(Config config, const ConfigFiles& files) {
    config.warnings.insert(config.warnings.begin(), files.warnings.begin(), files.warnings.end());
    return config;
}

/// Symfony takes a variable that is unset or empty from its vault of secrets, before any default.
void refuse_if_in_vault(const std::string& name, const std::filesystem::path& config, const std::string& environment) {
    const std::filesystem::path list = config / "secrets" / environment / (environment + ".list.php");
    if (is_present(list) && detail::dsn::has(read_small_file(list), '\'' + name + '\'')) {
        throw InvalidArgument{in_quotes(name) + " is in Symfony's vault of secrets, which only PHP opens; export it, "
                                                "or run 'bin/console secrets:decrypt-to-local'"};
    }
}

} // namespace

Config Config::from_yaml(const std::filesystem::path& file, const Environment& environment) {
    const Environment variables = environment ? environment : detail::platform::environment_variable;
    const Application application{
        .variables = variables,
        .environment = variables("APP_ENV").value_or("prod"),
        // The file is config/packages/messenger.yaml.
        .folder = std::filesystem::absolute(file).lexically_normal().parent_path().parent_path().parent_path()};
    Placeholders placeholders{application};
    const ConfigFiles files = read_one_file(file, application, placeholders);
    const MergedSettings settings = merge_sections(files.sections, placeholders);
    if (settings.messenger.is_null()) {
        throw files.sections.front().refusal("there is no 'framework:' with 'messenger:' and its settings below it");
    }
    Config config = with_warnings(config_of(settings, application, placeholders), files);
    // An environment that is given is the only one: a test must not reach the process's database.
    if (environment && !config.database_url) {
        config.database_url = "";
    }
    return config;
}

Config Config::from_project(const std::filesystem::path& folder, const Environment& environment) {
    const std::filesystem::path config_folder = folder / "config";
    std::error_code error;
    if (!std::filesystem::is_directory(config_folder, error)) {
        throw InvalidArgument{"cannot read " + printable(detail::platform::to_text(config_folder)) + ": " +
                              (error ? error.message() : "it is not a folder") +
                              "; give the folder of a Symfony application, which holds bin and config"};
    }
    const Dotenv dotenv{folder, environment ? environment : detail::platform::environment_variable};
    const std::string app_env = dotenv.get("APP_ENV").value_or("dev");
    if (app_env.empty() || !detail::dsn::is_word(app_env, "_-.")) {
        throw InvalidArgument{"APP_ENV is " + in_quotes(app_env) + ", and should be a word such as prod"};
    }
    const auto variables = [&](const std::string& name) {
        auto value = dotenv.get(name);
        if (value.value_or("").empty()) {
            refuse_if_in_vault(name, config_folder, app_env);
        }
        return value;
    };
    const Application application{.variables = variables,
                                  .environment = app_env,
                                  .folder = std::filesystem::canonical(folder, error),
                                  .is_whole = true};
    Placeholders placeholders{application};
    const ConfigFiles files = read_config_folder(config_folder, application, placeholders);
    const MergedSettings settings = merge_sections(files.sections, placeholders);
    if (const YamlNode* enabled = settings.messenger.find("enabled");
        enabled != nullptr && !placeholders.flag(enabled)) {
        throw enabled->refusal("the messenger is turned off for APP_ENV " + in_quotes(app_env));
    }
    if (entries_of(settings.messenger.find("transports")).empty()) {
        throw InvalidArgument{"no YAML file in " + printable(detail::platform::to_text(config_folder)) +
                              " gives the messenger a transport for APP_ENV " + in_quotes(app_env) +
                              (files.warnings.empty() ? "" : "; " + files.warnings.front())};
    }
    Config config = with_warnings(config_of(settings, application, placeholders), files);
    config.database_url = config.database_url.value_or("");
    return config;
}

} // namespace consoomer::messenger
