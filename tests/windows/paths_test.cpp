#include "platform/path.hpp"
#include "platform/windows/win32.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include <algorithm>

namespace consoomer::testing {
namespace {

using detail::platform::to_path;

/// No code page but UTF-8 holds all of it.
const std::string foreign = "Żółć-日本-🐇";

std::string with_backslashes(std::string path) {
    std::ranges::replace(path, '/', '\\');
    return path;
}

TEST_CASE("an SQLite DSN takes a drive, either slash and any name") {
    const TempDir folder;
    const std::string path = folder.file(foreign + ".db");
    const std::string prefix = GENERATE("sqlite:///", "sqlite://");
    const std::string written = GENERATE(false, true) ? with_backslashes(path) : path;

    sql::Transport{prefix + written}.send(Envelope{"kept"});

    CHECK(std::filesystem::exists(to_path(path)));
    CHECK(sql::Transport{"sqlite:///" + path}.list().rows.at(0).envelope.body() == "kept");
    CHECK(sql::parse_dsn(prefix + written).database.name == written);
}

TEST_CASE("an SQLite file in a missing folder is named as it was given") {
    const TempDir folder;
    CHECK_THROWS_WITH(sql::Transport{"sqlite:///" + folder.file(foreign + "/a.db")}.setup(),
                      ContainsSubstring(foreign));
}

TEST_CASE("a directory store takes a drive, either slash and any name") {
    const TempDir folder;
    const std::string path = folder.file(foreign);
    const std::string url = GENERATE("file:///", "file://") + (GENERATE(false, true) ? with_backslashes(path) : path);
    const auto store = open_blob_store({.url = url});
    const std::string bytes{"a\r\n\x1A\n\0z", 7};

    store->put("key", "first", {});
    store->put("key", bytes, {});

    CHECK(read_file(to_path(path + "/key")) == bytes);
    CHECK(store->get("key", 100, {}) == bytes);
    CHECK(store->get("key", 2, {}) == "a\r");
    CHECK_FALSE(store->get("missing", 100, {}));
    CHECK_FALSE(store->get("NUL", 100, {}));
    std::filesystem::remove_all(to_path(path));
    CHECK_THROWS_WITH(store->get("key", 100, {}), ContainsSubstring("mounted"));
}

TEST_CASE("a project in a folder of any name has its imports, its files and its database found") {
    const TempDir folder;
    const auto write = [&](const std::string& name, const std::string& text) {
        return folder.write(foreign + '/' + name, text);
    };
    const std::string absolute = write("elsewhere/é.yaml", "parameters: {first: one}\r\n");
    write("config/more/ü.yaml", "parameters: {second: two}\r\n");
    write("ключ.txt", "three");
    write(".env.local", "FILE=ключ.txt\r\n");
    const std::string url = GENERATE("sqlite:///%kernel.project_dir%/a.db", "sqlite:///a.db", "");
    write("config/packages/messenger.yaml",
          "imports: [{resource: '" + with_backslashes(absolute) + "'}, {resource: '..\\more\\*.yaml'}]\n" +
              "doctrine: {dbal: {url: '" + (url.empty() ? "sqlite:///" + folder.file(foreign + "/a.db") : url) +
              "'}}\n" +
              "framework: {messenger: {transports: {t: "
              "'doctrine://default?queue_name=%first%-%second%-%env(file:FILE)%'}}}\n");

    messenger::Bus bus{messenger::Config::from_project(to_path(folder.file(foreign))), sql::transports()};
    bus.setup_all();

    CHECK(sql::parse_dsn(bus.describe("t").sql_dsn).queue_name == "one-two-three");
    CHECK(std::filesystem::exists(to_path(folder.file(foreign + "/a.db"))));
}

TEST_CASE("a variable is read as UTF-8") {
    SetEnvironmentVariableW(L"DATABASE_URL", detail::platform::widen("sqlite:///C:/" + foreign).c_str());
    CHECK(sql::parse_dsn("doctrine://default").database.name == "C:/" + foreign);
    SetEnvironmentVariableW(L"DATABASE_URL", nullptr);
}

} // namespace
} // namespace consoomer::testing
