#pragma once

#include "support/postgres.hpp"

#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

// For GENERATE. The tests with the label `mysql` get the macro that says whether the build has the driver.
#ifdef CONSOOMER_WITH_MYSQL
#define EACH_SERVER POSTGRES_AND("postgresql", "mysql")
#define EACH_DATABASE EACH_SERVER, "sqlite"
#else
#define EACH_SERVER "postgresql"
#define EACH_DATABASE POSTGRES_AND("postgresql", "sqlite")
#endif

namespace consoomer::testing {

/// A MariaDB or MySQL server on 127.0.0.1 that scripts/mysql started.
class Mysql {
public:
    explicit Mysql(const std::string& url)
        : port_{static_cast<std::uint16_t>(std::stoi(url.substr(url.rfind(':') + 1)))} {}

    [[nodiscard]] std::uint16_t port() const { return port_; }

    /// Give another port to go through a `Relay`.
    [[nodiscard]] std::string url(std::uint16_t port = 0) const {
        return "mysql://consoomer:consoomer@127.0.0.1:" + std::to_string(port != 0 ? port : port_) + "/consoomer";
    }

    /// What the client `mariadb` prints for the statements: one line a row, with tabs between the columns. Throws if
    /// one fails.
    std::string sql(const std::string& statements) const {
        return run_checked({"mariadb", "--no-defaults", "--skip-ssl", "-BNr", "--default-character-set=utf8mb4",
                            "-h127.0.0.1", "-P" + std::to_string(port_), "-uconsoomer", "-pconsoomer", "consoomer"},
                           {.input = statements});
    }

private:
    std::uint16_t port_;
};

/// The server that all tests share, from CONSOOMER_TEST_MYSQL. Use unique tables there, and do not disturb it.
inline Mysql shared_mysql() {
    const char* url = std::getenv("CONSOOMER_TEST_MYSQL");
    if (url == nullptr) {
        throw std::runtime_error{"set CONSOOMER_TEST_MYSQL to what 'scripts/mysql start' prints"};
    }
    return Mysql{url};
}

/// A table of its own on the shared server. Append further options with '&'.
inline std::string mysql_dsn() {
    return shared_mysql().url() + "?table_name=" + unique_table();
}

/// A server of the test's own, removed with its data at the end. Starting one takes a few seconds.
class PrivateMysql : public Mysql {
public:
    /// `settings` are extra lines of my.cnf.
    explicit PrivateMysql(const std::string& settings = {})
        : Mysql{run_checked({"env", "MYSQL_CONF=" + settings, source_path("scripts/mysql"), "start"}, {},
                            std::chrono::minutes{4})} {}
    PrivateMysql(const PrivateMysql&) = delete;
    PrivateMysql& operator=(const PrivateMysql&) = delete;
    ~PrivateMysql() { static_cast<void>(run(command("stop"))); }

    /// A clean shutdown and a crash, which both keep the data.
    void halt() const { run_checked(command("halt")); }
    void kill() const { run_checked(command("kill")); }
    /// These return once it accepts connections.
    void start() const { run_checked(command("start")); }
    void restart() const { run_checked(command("restart")); }

    [[nodiscard]] std::string socket() const {
        const std::string line = run_checked(command("socket"));
        return line.substr(0, line.find('\n'));
    }

private:
    [[nodiscard]] std::vector<std::string> command(const std::string& verb) const {
        return {source_path("scripts/mysql"), verb, std::to_string(port())};
    }
};

} // namespace consoomer::testing
