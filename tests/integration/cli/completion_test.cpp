#include "fixtures.hpp"

#include <filesystem>

using namespace consoomer::testing;

namespace {

/// Types the line, a Tab and Enter at an interactive shell on a terminal, after `setup`. There, the program prints its
/// arguments unless it is asked for completions.
constexpr const char* typist = R"(
import os, pty, re, sys
shell, setup, line = sys.argv[1:]
child, terminal = pty.fork()
if child == 0:
    os.execvp(shell, {"bash": ["bash", "--norc"], "zsh": ["zsh", "-f"], "fish": ["fish", "--no-config"]}[shell])
def read_until(pattern):
    seen = ""
    while not (match := re.search(pattern, seen)):
        seen += os.read(terminal, 4096).decode(errors="replace")
    return match
os.write(terminal, f"{setup}; printf 'RE%sDY\\n' A\n".encode())
read_until("READY")
os.write(terminal, f"{line}\t\n".encode())
print(read_until("RAN<(.*)>")[1], end="")
os.kill(child, 9)
)";

} // namespace

TEST_CASE("each shell completes commands, flags, files and the transports of a config", "[completion]") {
    const auto [shell, setup] = GENERATE(table<std::string, std::string>({
        {"bash", "source <(consoomer completion bash)"},
        {"zsh", "autoload compinit; compinit -u -D; source <(consoomer completion zsh)"},
        {"fish", "consoomer completion fish | source"},
    }));
    const TempDir folder;
    folder.write("messenger.yaml",
                 "framework: {messenger: {transports: {deliver: 'in-memory://', 'do $(x)': 'sync://'}}}");
    const std::string wrapper =
        folder.write("bin/consoomer", "#!/bin/sh\ncase $1 in __complete | completion) exec '" + cli_words({}).at(0) +
                                          "' \"$@\" ;; esac\necho \"RAN<$*>\"\n");
    std::filesystem::permissions(wrapper, std::filesystem::perms::owner_all);
    const auto completed = [&, &name = shell, &first = setup](const std::string& line) {
        return run_checked({"python3", "-c", typist, name, "cd; " + first, "consoomer " + line},
                           {.env = {{"HOME", folder.path().string()},
                                    {"TERM", "xterm"},
                                    {"PATH", folder.file("bin") + ":/usr/bin:/bin"}}});
    };
    CAPTURE(shell);
    CHECK(completed("doc") == "doctor");
    CHECK(completed("failed ret") == "failed retry");
    CHECK(completed("work - --thr") == "work - --threads");
    CHECK(completed("stats --config mess") == "stats --config messenger.yaml");
    CHECK(completed("stats --config=mess") == "stats --config=messenger.yaml");
    CHECK(completed("stats -c ~/messenger.yaml d").ends_with("messenger.yaml deliver"));
    CHECK(completed("failed retry --config=messenger.yaml failed --to d").ends_with("--to deliver"));
}

TEST_CASE("completion offers nothing where a value is due, and never fails", "[completion]") {
    CHECK(cli_ok({"__complete", "work", "--threads", ""}).empty());
    CHECK(cli_ok({"__complete", "stats", "--config", "missing.yaml", ""}).empty());
    CHECK(cli_ok({"__complete", "nonsense", ""}).empty());
    CHECK(cli_ok({"__complete", "work", "-", "--", "--thr"}) == ":files\n");
    CHECK(cli_ok({"__complete", "completion", "z"}) == "zsh\tShell\n");
    for (const std::string name : {"--count", "--limit"}) { // two names of one flag
        CHECK(cli_ok({"__complete", "peek", name}).starts_with(name + "\t"));
    }
    CHECK_THAT(cli_ok({"__complete"}), ContainsSubstring("doctor\tFind out"));
    CHECK(run(cli_words({"completion", "csh"})).status == 2);
}
