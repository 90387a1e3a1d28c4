#include "config_files.hpp"

#include "glob.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [text](std::string_view word) { return dsn::has(text, word); });
}

/// For a file that is not parsed. Service definitions speak of the messenger too, but do not configure it.
bool seems_to_configure_messenger(const std::filesystem::path& file) {
    const std::string text = dsn::lower_case(read_small_file(file));
    const bool about_framework = file.stem() == "messenger" ||
                                 mentions_any(text, {"frameworkconfig", "'framework'", "\"framework\"", "framework:"});
    const bool has_key = mentions_any(text, {"messenger(", "'messenger'", "\"messenger\"", "messenger:", ":messenger"});
    return about_framework && has_key && mentions_any(text, {"transport", "routing"});
}

// NOLINTBEGIN(misc-no-recursion): bounded by the depth of imports
class FileLoader {
public:
    FileLoader(const Application& application, Placeholders& placeholders)
        : application_{application}, placeholders_{placeholders} {}

    ConfigFiles files() && { return std::move(files_); }

    void add(YamlNode root, const std::filesystem::path& file) {
        const YamlNode* found = root.find("when@" + application_.environment);
        YamlNode conditional = found != nullptr ? *found : YamlNode{};
        add_section(std::move(root), file);
        add_section(std::move(conditional), file);
    }

    /// The files directly in `folder`. Only kernels from before Symfony 5.1 load those that end in .yml.
    void load_packages(const std::filesystem::path& folder, bool with_yml) {
        for (const std::filesystem::path& file : glob_files(folder, "*.{php,xml,yaml,yml}")) {
            if (file.parent_path() != folder) {
                continue;
            }
            if (file.extension() != ".yml" || with_yml) {
                load(file);
            } else if (seems_to_configure_messenger(file)) {
                files_.warnings.push_back(printable(platform::to_text(file)) +
                                          " is not read, since Symfony's kernel loads only names that end in .yaml");
            }
        }
    }

    void load(const std::filesystem::path& file) {
        const std::string name = printable(platform::to_text(file));
        if (file.extension() != ".yaml" && file.extension() != ".yml") {
            if ((file.extension() == ".php" || file.extension() == ".xml") && seems_to_configure_messenger(file)) {
                throw InvalidArgument{name + " configures the messenger, and only YAML can be read without PHP; save "
                                             "the YAML that 'bin/console debug:config framework' prints, and read "
                                             "that one file (--config, from_yaml)"};
            }
            return;
        }
        constexpr std::size_t deepest = 32;
        constexpr std::size_t most_files = 2000;
        constexpr std::size_t most_bytes = std::size_t{64} << 20U;
        std::error_code ignored;
        const std::filesystem::path identity = std::filesystem::weakly_canonical(file, ignored);
        if (open_.size() == deepest || std::ranges::find(open_, identity) != open_.end()) {
            throw InvalidArgument{name + ": the imports lead in a circle, or go over 32 levels deep"};
        }
        YamlNode root = parse(file);
        bytes_ += root.bytes() + std::filesystem::file_size(file, ignored);
        if (++count_ > most_files || bytes_ > most_bytes) {
            throw InvalidArgument{name + ": with its imports, the configuration is over 2000 files or 64 MiB large"};
        }
        open_.push_back(identity);
        add(std::move(root), file);
        open_.pop_back();
    }

private:
    /// Symfony's parser is more lenient than YAML, and another bundle's file should not stop us.
    static YamlNode parse(const std::filesystem::path& file) {
        const std::string text = read_small_file(file);
        const bool matters = mentions_any(text, {"framework", "messenger", "parameters", "imports", "dbal",
                                                 "rate_limiter", "cache:", std::string_view{"\0", 1}});
        return matters ? read_yaml(file) : YamlNode{};
    }

    void add_section(YamlNode section, const std::filesystem::path& file) {
        const YamlNode* imports = section.find("imports");
        if (imports != nullptr && !application_.is_whole) {
            files_.warnings.push_back(imports->location + ": these are read only with the application's folder "
                                                          "(--project, from_project)");
        } else if (imports != nullptr) {
            for (const YamlNode& entry : imports->items()) {
                follow(entry, file);
            }
        }
        for (const YamlNode& parameter : entries_of(section.find("parameters"))) {
            placeholders_.define(parameter);
        }
        files_.sections.push_back(std::move(section));
    }

    void follow(const YamlNode& entry, const std::filesystem::path& from) {
        const bool is_map = entry.kind == YamlNode::Kind::map;
        const std::string resource = placeholders_.text(is_map ? entry.find("resource") : &entry);
        const YamlNode* ignore_errors = is_map ? entry.find("ignore_errors") : nullptr;
        if (resource.empty()) {
            throw entry.refusal("an import needs a resource");
        }
        if (resource.starts_with('@')) {
            files_.warnings.push_back(entry.location + ": " + in_quotes(resource) +
                                      " is not read, since only PHP can find a bundle's files");
            return;
        }
        std::vector<std::filesystem::path> found;
        try {
            found = glob_files(from.parent_path(), resource);
        } catch (const InvalidArgument& error) {
            throw entry.refusal(error.what());
        }
        std::error_code ignored;
        if (!is_glob(resource) && !std::filesystem::exists(from.parent_path() / platform::to_path(resource), ignored) &&
            (ignore_errors == nullptr || ignore_errors->value == Field{false})) {
            throw entry.refusal(in_quotes(resource) + " does not exist");
        }
        for (const std::filesystem::path& file : found) {
            if (!is_glob(resource) || !std::filesystem::equivalent(file, from, ignored)) {
                load(file);
            }
        }
    }

    const Application& application_;
    Placeholders& placeholders_;
    ConfigFiles files_;
    /// The files whose imports are being followed.
    std::vector<std::filesystem::path> open_;
    std::size_t count_ = 0;
    std::size_t bytes_ = 0;
};
// NOLINTEND(misc-no-recursion)

} // namespace

ConfigFiles read_one_file(const std::filesystem::path& file, const Application& application,
                          Placeholders& placeholders) {
    YamlNode root = read_yaml(file);
    if (root.is_null()) {
        throw root.refusal("it is empty");
    }
    FileLoader loader{application, placeholders};
    loader.add(std::move(root), file);
    return std::move(loader).files();
}

ConfigFiles read_config_folder(const std::filesystem::path& config, const Application& application,
                               Placeholders& placeholders) {
    const std::filesystem::path kernel = application.folder / "src/Kernel.php";
    const bool with_yml = is_present(kernel) && dsn::has(read_small_file(kernel), "yml");
    FileLoader loader{application, placeholders};
    loader.load_packages(config / "packages", with_yml);
    loader.load_packages(config / "packages" / application.environment, with_yml);
    for (const std::string& name : {std::string{"services"}, "services_" + application.environment}) {
        for (const char* extension : {".yaml", ".yml", ".php"}) {
            const std::filesystem::path file = config / (name + extension);
            if (is_present(file) && (with_yml || file.extension() != ".yml")) {
                loader.load(file);
            }
        }
    }
    return std::move(loader).files();
}

} // namespace consoomer::detail::messaging
