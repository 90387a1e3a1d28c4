#pragma once

#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/random.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

// For GENERATE: `name` and then the rest, or the rest alone in a build without the driver. A case that needs the
// driver in every round has the tag [postgres] instead, which such a build leaves out.
#ifdef CONSOOMER_TEST_WITHOUT_POSTGRESQL
#define POSTGRES_AND(name, ...) __VA_ARGS__
#else
#define POSTGRES_AND(name, ...) name, __VA_ARGS__
#endif

namespace consoomer::testing {

/// A PostgreSQL server on 127.0.0.1 that scripts/postgres started.
class Postgres {
public:
    explicit Postgres(const std::string& url)
        : port_{static_cast<std::uint16_t>(std::stoi(url.substr(url.rfind(':') + 1)))} {}

    [[nodiscard]] std::uint16_t port() const { return port_; }

    /// Give another port to go through a `Relay`.
    [[nodiscard]] std::string url(std::uint16_t port = 0) const {
        return "postgresql://consoomer:consoomer@127.0.0.1:" + std::to_string(port != 0 ? port : port_) + "/postgres";
    }

    /// What psql prints for the statements: one line a row, with '|' between the columns. Throws if one fails.
    std::string psql(const std::string& statements) const {
        return run_checked({"psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url()}, {.input = statements});
    }

private:
    std::uint16_t port_;
};

/// The server that all tests share, from CONSOOMER_TEST_POSTGRES. Use unique tables there, and do not disturb it.
inline Postgres shared_postgres() {
    const char* url = std::getenv("CONSOOMER_TEST_POSTGRES");
    if (url == nullptr) {
        throw std::runtime_error{"set CONSOOMER_TEST_POSTGRES to what 'scripts/postgres start' prints"};
    }
    return Postgres{url};
}

/// A name that needs no quotes.
inline std::string unique_table() {
    std::string name = unique_name("messages");
    std::ranges::replace(name, '-', '_');
    return name;
}

/// A table of its own on the shared server. Append further options with '&'.
inline std::string postgres_dsn() {
    return shared_postgres().url() + "?table_name=" + unique_table();
}

/// A server of the test's own, removed with its data at the end. Starting one takes about a second.
class PrivatePostgres : public Postgres {
public:
    PrivatePostgres() : Postgres{run_checked({source_path("scripts/postgres"), "start"})} {}
    PrivatePostgres(const PrivatePostgres&) = delete;
    PrivatePostgres& operator=(const PrivatePostgres&) = delete;
    ~PrivatePostgres() { static_cast<void>(run(command("stop"))); }

    /// A clean shutdown, which keeps the data.
    void halt() const { run_checked(command("halt")); }
    /// These return once it accepts connections.
    void start() const { run_checked(command("start")); }
    void restart() const { run_checked(command("restart")); }

private:
    [[nodiscard]] std::vector<std::string> command(const std::string& verb) const {
        return {source_path("scripts/postgres"), verb, std::to_string(port())};
    }
};

} // namespace consoomer::testing
