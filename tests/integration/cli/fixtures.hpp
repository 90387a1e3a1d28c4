#pragma once

#include "support/catch.hpp"
#include "support/mysql.hpp"
#include "support/peer.hpp"
#include "support/postgres.hpp"
#include "support/process.hpp"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

using Words = std::vector<std::string>;

/// The program with these arguments, for a `Process`.
Words cli_words(Words arguments);

/// Runs the program to its end.
ProcessResult cli(const Words& arguments, const ProcessOptions& options = {});

/// Runs it, requires status 0, and returns stdout.
std::string cli_ok(const Words& arguments, const ProcessOptions& options = {});

/// A bash script in which "$@" is the program with these arguments.
Words in_shell(const std::string& script, const Words& arguments);

/// The value at a JSON pointer such as "/hosts/0/port": a string's text, and any other value's JSON. Throws if the
/// document is malformed or has no such value.
std::string json_at(const std::string& document, const std::string& pointer);
std::size_t json_size(const std::string& document);

Words lines_of(const std::string& text);
/// "0" to `count - 1`, as `Peer::publish_numbered` sends them.
Words numbered(std::size_t count);

/// An exchange and a queue of one name on the shared broker, bound by the empty key.
struct BoundQueue {
    BoundQueue();

    [[nodiscard]] std::string dsn(const std::string& query = {}) const;
    /// Waits until that many are ready, which takes a moment after a consumer has gone.
    [[nodiscard]] bool comes_to(std::size_t messages);

    Peer peer;
    std::string name = peer.temporary_name("cli");
};

/// A messenger.yaml whose transport `async` is on the shared broker. A message that fails twice there goes to `failed`,
/// and from there to `dead`, which are in SQL.
struct Application {
    enum class Database { postgresql, sqlite, mysql };

    explicit Application(Database database = Database::postgresql);

    /// Adds `--config` before any `--`.
    [[nodiscard]] Words with_config(Words arguments) const;
    [[nodiscard]] ProcessResult run(const Words& arguments, const ProcessOptions& options = {}) const;
    std::string ok(const Words& arguments, const ProcessOptions& options = {}) const; // NOLINT(modernize-use-nodiscard)

    /// Publishes to `async` as Symfony does.
    void publish(const std::string& body, Table headers = {});
    /// Adds a row to `failed` for each line, with the headers that Symfony gives a message that gave up on `origin`.
    void add_failed(const std::string& lines, const std::string& type, const std::string& error,
                    const std::string& origin = "async") const;
    [[nodiscard]] std::size_t rows_in(const std::string& transport) const;

    Peer peer;
    std::string queue = peer.temporary_name("cli");
    std::string table = unique_table();
    TempDir folder;
    std::string config;
};

/// The program with all three streams on a terminal of 80 columns.
class OnTerminal {
public:
    /// `script` is as for `in_shell`.
    explicit OnTerminal(const Words& arguments, const std::string& script = R"(exec "$@")");
    OnTerminal(const OnTerminal&) = delete;
    OnTerminal& operator=(const OnTerminal&) = delete;
    ~OnTerminal();

    [[nodiscard]] bool wait_for(std::string_view text);
    void type(std::string_view text) const;
    /// Waits for its end. `out` is all that the terminal was sent, without the CRs of its line ends.
    ProcessResult finish();

    [[nodiscard]] const Process& process() const { return *process_; }

private:
    void read_available();

    int master_ = -1;
    int slave_ = -1;
    std::string seen_;
    std::unique_ptr<Process> process_;
};

} // namespace consoomer::testing
