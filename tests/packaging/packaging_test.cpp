#include "support/catch.hpp"
#include "support/paths.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <set>
#include <sstream>
#include <string>
#include <vector>

using namespace consoomer::testing;
namespace fs = std::filesystem;

namespace {

constexpr auto build_time = 15min;

std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream stream{text};
    for (std::string line; std::getline(stream, line);) {
        lines.push_back(line);
    }
    return lines;
}

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

std::vector<std::string> words_of(const std::string& text) {
    std::istringstream stream{text};
    return {std::istream_iterator<std::string>{stream}, {}};
}

/// Installs this build, and then moves the installation. Returns where it is.
std::string install_and_move(const TempDir& folder) {
    run_checked({CMAKE, "--install", build_path(), "--prefix", folder.file("first-prefix")}, {}, build_time);
    fs::rename(folder.file("first-prefix"), folder.file("prefix"));
    return folder.file("prefix");
}

void run_consumer(const std::string& file, const ProcessOptions& options = {}) {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string query = "confirm_timeout=30&queue_arguments[x-max-priority]=9&queue=" + name;
    CHECK(run_checked({file, shared_broker().dsn(name, query)}, options) == "urgent\nroutine\ndelayed\n");
}

ProcessResult configure(const std::string& source, const std::string& build, std::vector<std::string> options) {
    options.insert(options.begin(), {CMAKE, "-S", source, "-B", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"});
    return run(options, {.env = {{"CXX", CXX}, {"CMAKE_GENERATOR", "Ninja"}, {"CMAKE_BUILD_TYPE", {}}}}, build_time);
}

ProcessResult configure_consumer(const std::string& build, const std::vector<std::string>& options) {
    return configure(source_path("tests/packaging/consumer"), build, options);
}

void build_and_run_consumer(const std::string& build, const std::vector<std::string>& options) {
    const ProcessResult configured = configure_consumer(build, options);
    INFO(configured.out << configured.err);
    REQUIRE(configured.status == 0);
    CHECK(configured.err.empty());
    run_checked({CMAKE, "--build", build, "--parallel", "2"}, {.env = {{"CCACHE_BASEDIR", build}}}, build_time);
    run_consumer(build + "/consumer");

    int commands = 0;
    for (const std::string& line : lines_of(read_file(build + "/compile_commands.json"))) {
        if (contains(line, "\"command\"") && contains(line, "consumer/main.cpp")) {
            CHECK_THAT(line, !ContainsSubstring(" -W") && !ContainsSubstring("-Dasio") && !ContainsSubstring(" -O"));
            ++commands;
        }
    }
    CHECK(commands == 1);
}

/// The settings in a build's cache that CMake itself or the project's own options would read.
std::set<std::string> general_settings(const std::string& build) {
    std::set<std::string> settings;
    for (const std::string& line : lines_of(read_file(build + "/CMakeCache.txt"))) {
        const bool general = line.starts_with("CMAKE_") || line.starts_with("BUILD_") || line.starts_with("ENABLE_");
        if (general && !contains(line, ":INTERNAL=") && !line.starts_with("CMAKE_FIND_PACKAGE_REDIRECTS_DIR")) {
            settings.insert(line);
        }
    }
    return settings;
}

std::string commit_working_tree(const TempDir& folder) {
    const fs::path repository = folder.file("repository");
    fs::create_directory(repository);
    for (const char* part : {"CMakeLists.txt", "LICENSE", "cmake", "include", "src"}) {
        fs::copy(source_path(part), repository / part, fs::copy_options::recursive);
    }
    const ProcessOptions inside{
        .env = {{"GIT_CONFIG_GLOBAL", "/dev/null"}, {"GIT_DIR", {}}, {"GIT_INDEX_FILE", {}}, {"GIT_WORK_TREE", {}}},
        .directory = repository};
    run_checked({"git", "init", "--initial-branch=main"}, inside);
    run_checked({"git", "add", "."}, inside);
    run_checked({"git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test"}, inside);
    return "file://" + repository.string();
}

} // namespace

TEST_CASE("a project vendors the library from a git URL, and its own build stays as it was", "[vendored]") {
    const TempDir folder;
    const std::string build = folder.file("build");
    build_and_run_consumer(build, {"-DREPOSITORY=" + commit_working_tree(folder)});

    folder.write("bare/CMakeLists.txt", "cmake_minimum_required(VERSION 3.24)\nproject(consumer LANGUAGES CXX)\n");
    REQUIRE(configure(folder.file("bare"), folder.file("bare/build"), {}).status == 0);
    CHECK(general_settings(build) == general_settings(folder.file("bare/build")));

    CHECK_THAT(read_file(build + "/compile_commands.json"), !ContainsSubstring("-Werror"));
    CHECK_THAT(read_file(build + "/build.ninja"), !ContainsSubstring("consoomer_messenger"));
    run_checked({CMAKE, "--install", build, "--prefix", folder.file("prefix")});
    CHECK_FALSE(fs::exists(folder.file("prefix")));
    CHECK_FALSE(fs::exists(build + "/CPackConfig.cmake"));
}

TEST_CASE("a project finds the installed library") {
    const TempDir folder;
    const std::string prefix = "-DCMAKE_PREFIX_PATH=" + install_and_move(folder);
    const std::string build = folder.file("build");

    build_and_run_consumer(build, {prefix, "-DCOMPONENTS=" COMPONENTS});

    // The core alone needs nothing of what the other components do.
    build_and_run_consumer(build, {"-DCOMPONENTS=", "-DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON",
                                   "-DCMAKE_DISABLE_FIND_PACKAGE_PostgreSQL=ON", "--no-warn-unused-cli"});

    const ProcessResult unknown = configure_consumer(build, {"-DCOMPONENTS=redis"});
    CHECK(unknown.status != 0);
    CHECK_THAT(unknown.err, ContainsSubstring("no component named redis"));

    const ProcessResult incomplete =
        configure_consumer(build, {"-DCOMPONENTS=", "-DCMAKE_DISABLE_FIND_PACKAGE_spdlog=ON"});
    CHECK(incomplete.status != 0);
    CHECK_THAT(incomplete.err, ContainsSubstring("needs the package spdlog"));

    folder.write("asker/CMakeLists.txt", "cmake_minimum_required(VERSION 3.24)\nproject(asker LANGUAGES CXX)\n"
                                         "find_package(consoomer ${WANTED} REQUIRED)\n");
    const auto ask_for = [&](const std::string& version) {
        return configure(folder.file("asker"), folder.file("asker/build"), {prefix, "-DWANTED=" + version}).status;
    };
    const char* const exactly_this = CONSOOMER_VERSION ";EXACT";
    for (const char* version : {"0.1", "0.1.0", "0.2", "0.1...<1", exactly_this}) {
        CAPTURE(version);
        CHECK(ask_for(version) == 0);
    }
    for (const char* version : {"0.99", "1.0", "0.1.0;EXACT"}) {
        CAPTURE(version);
        CHECK(ask_for(version) != 0);
    }
}

TEST_CASE("pkg-config gives all that each installed library needs") {
    const TempDir folder;
    const std::string libraries = install_and_move(folder) + "/" LIBDIR;
    const ProcessOptions options{
        .env = {{"PKG_CONFIG_PATH", libraries + "/pkgconfig"}, {"LD_LIBRARY_PATH", libraries}}};
    const auto compile = [&](std::vector<std::string> command, const std::string& query, const std::string& name) {
        const std::vector<std::string> flags = words_of(run_checked({"pkg-config", query, name}, options));
        command.insert(command.end(), flags.begin(), flags.end());
        run_checked(command, options, build_time);
    };
    const std::string object = folder.file("main.o");
    compile({CXX, "-std=c++20", "-c", source_path("tests/packaging/consumer/main.cpp"), "-o", object}, "--cflags",
            "consoomer");

    std::istringstream components{COMPONENTS};
    for (std::string component; std::getline(components, component, ',');) {
        const std::string name = component == "consoomer" ? component : "consoomer-" + component;
        std::string library = name;
        std::ranges::replace(library, '-', '_');
        CAPTURE(name);
        CHECK(run_checked({"pkg-config", "--modversion", name}, options) == CONSOOMER_VERSION "\n");
        // All of the library is linked, so whatever any of its files needs must be listed.
        compile({CXX, object, "-o", folder.file(name), "-Wl,--whole-archive", "-l" + library, "-Wl,--no-whole-archive"},
                "--libs", name);
        run_consumer(folder.file(name), options);
    }
}

#ifdef CPACK
TEST_CASE("the packages of the command run outside the build") {
    const TempDir folder;
    run_checked({"sh", "-c", R"(umask 077 && exec "$@")", "sh", CPACK, "--config", build_path("CPackConfig.cmake"),
                 "-G", "TGZ;DEB", "-B", folder.file("packages")},
                {}, build_time);
    const auto package = [&](const std::string& extension) {
        for (const auto& file : fs::directory_iterator{folder.file("packages")}) {
            if (file.path().extension() == extension) {
                return file.path().string();
            }
        }
        return "no " + extension + " file";
    };
    const auto check_files = [&](const fs::path& root, const char* zsh_completion, const char* licence) {
        const std::string command = root / "bin/consoomer";
        const std::string dsn = "sqlite://" + (root / "queue.db").string();
        CHECK(run_checked({command, "--version"}) == "consoomer " CONSOOMER_VERSION "\n");
        run_checked({command, "send", dsn, "hello"});
        CHECK(run_checked({command, "consume", dsn, "--count", "1"}) == "hello\n");

        const auto completion = [&](const char* shell) { return run_checked({command, "completion", shell}); };
        CHECK(read_file(root / "share/bash-completion/completions/consoomer") == completion("bash"));
        CHECK(read_file(root / "share/fish/vendor_completions.d/consoomer.fish") == completion("fish"));
        CHECK(read_file(root / zsh_completion) == completion("zsh"));
        CHECK(read_file(root / licence) == read_file(source_path("LICENSE")));
        CHECK_FALSE(fs::exists(root / "include"));
        CHECK((fs::status(root / "bin").permissions() & fs::perms::others_exec) != fs::perms::none);
    };

    fs::create_directory(folder.file("archive"));
    run_checked({"tar", "-xpzf", package(".gz"), "--strip-components=1", "-C", folder.file("archive")}, {}, build_time);
    check_files(folder.file("archive"), "share/zsh/site-functions/_consoomer", "share/doc/consoomer/LICENSE");

    const std::string deb = package(".deb");
    run_checked({"dpkg-deb", "--extract", deb, folder.file("deb")}, {}, build_time);
    check_files(folder.file("deb/usr"), "share/zsh/vendor-completions/_consoomer", "share/doc/consoomer/copyright");
    CHECK_THAT(run_checked({"dpkg-deb", "--field", deb, "Depends"}),
               ContainsSubstring("libc6 (>=") && ContainsSubstring("libssl3") && ContainsSubstring("libsqlite3-0") &&
                   !ContainsSubstring("-dev"));
}
#endif

TEST_CASE("the vcpkg port and the changelog have the project's version") {
    CHECK_THAT(read_file(source_path("packaging/vcpkg/consoomer/vcpkg.json")),
               ContainsSubstring("\"version\": \"" CONSOOMER_VERSION "\""));
    CHECK_THAT(read_file(source_path("CHANGELOG.md")), ContainsSubstring("\n## " CONSOOMER_VERSION "\n"));
}

TEST_CASE("no symbol of the library can clash with another Asio") {
    std::size_t renamed = 0;
    std::vector<std::string> clashing;
    const std::string library = build_path("src/amqp/" CORE_LIBRARY);
    for (const std::string& symbol : lines_of(run_checked({"nm", "--defined-only", "--extern-only", "-j", library}))) {
        if (contains(symbol, "consoomer_asio")) {
            ++renamed;
        } else if (contains(symbol, "asio") && !contains(symbol, "9consoomer6detail")) { // a template on our own type
            clashing.push_back(symbol);
        }
    }
    CHECK(renamed > 0);
    CHECK(clashing == std::vector<std::string>{});
}

TEST_CASE("no public header includes a private dependency") {
    int includes = 0;
    for (const auto& file : fs::recursive_directory_iterator{source_path("include")}) {
        for (const std::string& line : lines_of(file.is_regular_file() ? read_file(file.path()) : "")) {
            if (!line.starts_with("#include")) {
                continue;
            }
            ++includes;
            if (file.path().filename() == "asio.hpp" && contains(line, "<asio/")) {
                continue; // the program's own Asio, which it asks for by including this header
            }
            for (const char* name : {"<amqp", "<rabbitmq", "<asio", "<openssl", "<yaml-cpp", "<libpq", "<mysql",
                                     "<postgres", "<sqlite", "<spdlog", "<fmt", "<CLI", "\".."}) {
                if (contains(line, name)) {
                    FAIL_CHECK(file.path().string() << " has " << line);
                }
            }
        }
    }
    CHECK(includes > 0);
}

TEST_CASE("the check of includes refuses each kind of breach, and nothing else") {
    const auto check = [](const std::string& file, const std::string& header) {
        const TempDir root;
        root.write(file, "#include " + header + '\n');
        const ProcessResult result = run({source_path("scripts/check-includes"), root.file(".")});
        CHECK((result.status == 0) == result.err.empty());
        return result.err;
    };
    CHECK(check("src/amqp/publish/a.cpp", R"("amqp/io/b.hpp")").empty());
    CHECK(check("src/amqp/io/a.cpp", "<consoomer/errors.hpp>").empty());
    CHECK(check("src/platform/cli/a.cpp", "<unistd.h>").empty());

    CHECK_THAT(check("src/amqp/io/a.cpp", R"("amqp/publish/b.hpp")"),
               ContainsSubstring("src/amqp/io/a.cpp:1: amqp/publish/b.hpp: amqp/io may not include amqp/publish"));
    CHECK_THAT(check("include/consoomer/detail/config/a.hpp", "<consoomer/detail/consume/b.hpp>"),
               ContainsSubstring("amqp/config may not include amqp/consume"));
    CHECK_THAT(check("src/messenger/bus/a.cpp", "<consoomer/sql/sql.hpp>"), ContainsSubstring("may not include sql"));
    CHECK_THAT(check("include/consoomer/a.hpp", R"("common/log.hpp")"), ContainsSubstring("a public header"));
    CHECK_THAT(check("src/common/a.cpp", R"("../sql/b.hpp")"), ContainsSubstring("the path from src/"));
    CHECK_THAT(check("src/cli/a.cpp", "<sys/socket.h>"), ContainsSubstring("only src/platform"));
    CHECK_THAT(check("src/new/a.cpp", "<string>"), ContainsSubstring("add its folder"));
}
