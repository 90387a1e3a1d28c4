#include "platform/path.hpp"
#include "platform/windows/win32.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"

#include <consoomer/transport.hpp>

namespace consoomer::testing {
namespace {

using namespace detail::platform;

struct CommandFixture {
    CommandFixture() { Transport{dsn}.setup(); }

    [[nodiscard]] std::vector<std::string> command(const std::string& verb, std::vector<std::string> rest = {}) const {
        rest.insert(rest.begin(), {program("consoomer"), verb, dsn});
        return rest;
    }

    Peer peer;
    const std::string queue = peer.temporary_name();
    const std::string dsn = shared_broker().dsn(queue, "queue=" + queue);
};

/// The command with its stdout in a pipe that the test reads, or does not.
class PipedCommand {
public:
    explicit PipedCommand(const std::string& arguments) {
        HANDLE reading = nullptr;
        HANDLE writing = nullptr;
        REQUIRE(CreatePipe(&reading, &writing, nullptr, 0));
        output = own(reading);
        const OwnedHandle child_end = own(writing);
        SetHandleInformation(writing, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
        STARTUPINFOW startup{};
        startup.cb = sizeof startup;
        startup.dwFlags = STARTF_USESTDHANDLES;
        startup.hStdOutput = writing;
        PROCESS_INFORMATION child{};
        REQUIRE(CreateProcessW(widen(program("consoomer")).c_str(), widen("consoomer " + arguments).data(), nullptr,
                               nullptr, TRUE, 0, nullptr, nullptr, &startup, &child));
        CloseHandle(child.hThread);
        process_ = own(child.hProcess);
    }
    PipedCommand(const PipedCommand&) = delete;
    PipedCommand& operator=(const PipedCommand&) = delete;
    ~PipedCommand() { TerminateProcess(process_.get(), 1); }

    [[nodiscard]] DWORD waiting_bytes() const {
        DWORD count = 0;
        PeekNamedPipe(output.get(), nullptr, 0, nullptr, &count, nullptr);
        return count;
    }
    [[nodiscard]] std::string read(DWORD count) const {
        REQUIRE(wait_until([&] { return waiting_bytes() >= count; }));
        std::string bytes(count, '\0');
        ReadFile(output.get(), bytes.data(), count, &count, nullptr);
        return bytes;
    }
    [[nodiscard]] bool ends() const {
        return wait_until([this] { return WaitForSingleObject(process_.get(), 0) == WAIT_OBJECT_0; });
    }

    OwnedHandle output;

private:
    OwnedHandle process_;
};

TEST_CASE_METHOD(CommandFixture, "arguments and variables are UTF-8") {
    const std::string text = "Żółć \"日本\" 🐇\\";
    run_checked(command("send", {text}));
    CHECK(peer.get(queue).body == text);

    const TempDir folder;
    const std::string file = folder.file("日本.db");
    run_checked({program("consoomer"), "send", "-", "x"}, {.env = {{"CONSOOMER_DSN", "sqlite:///" + file}}});
    CHECK(std::filesystem::exists(to_path(file)));

    const std::string config =
        folder.write("日本.yaml", "framework: {messenger: {transports: {żółć: 'sqlite:///" + file + "'}}}");
    CHECK_THAT(run_checked({program("consoomer"), "stats", "--config", config}), ContainsSubstring("żółć"));
}

TEST_CASE_METHOD(CommandFixture, "stdin and stdout carry every byte unchanged") {
    std::string bytes{"a\r\nb\n\x1A\0\xFF", 8};
    bytes += std::string(200'000, '\x80');
    Process sender{command("send"), {.input = bytes, .keep_input_open = GENERATE(false, true)}};
    sender.close_input();
    REQUIRE(sender.wait().status == 0);
    CHECK((run_checked(command("consume", {"--count", "1"})) == bytes + '\n'));
    CHECK(peer.message_count(queue) == 0);
}

TEST_CASE_METHOD(CommandFixture, "Ctrl-C and Ctrl-Break stop the command in good order") {
    run_checked(command("send", {"first"}));
    Process consumer{command("consume")};
    REQUIRE(consumer.wait_for_output("first"));
    consumer.signal(GENERATE(SIGINT, SIGTERM));
    CHECK(consumer.wait().status == 0);
    CHECK(peer.message_count(queue) == 0);
}

TEST_CASE_METHOD(CommandFixture, "Ctrl-C ends a wait for stdin") {
    Process sender{command("send", {"--lines"}), {.input = "one\r\n", .keep_input_open = true}};
    CHECK(peer.get(queue).body == "one");
    sender.signal(SIGINT);
    CHECK(sender.wait().status != 128 + SIGINT);
}

TEST_CASE_METHOD(CommandFixture, "consume acks what the reader of its pipe has taken, and nothing else") {
    run_checked(command("send", {"--lines"}), {.input = "1\n2\n3\n4\n5\n"});
    PipedCommand consumer{"consume " + dsn};
    CHECK(consumer.read(2) == "1\n");
    CHECK(consumer.read(2) == "2\n");
    const DWORD unread = GENERATE(2U, 6U);
    REQUIRE(wait_until([&] { return consumer.waiting_bytes() >= unread; }));
    consumer.output.reset();
    REQUIRE(consumer.ends());

    std::string left;
    while (!left.ends_with('5')) {
        left += peer.get(queue).body;
    }
    // A reader that pauses is written ahead of, and then what it has read may come again.
    CHECK_THAT(left, Catch::Matchers::EndsWith("345"));
}

TEST_CASE_METHOD(CommandFixture, "consume acks everything that goes through a pipe to the end") {
    run_checked(command("send", {"--lines"}), {.input = "1\n2\n3\n"});
    PipedCommand consumer{"consume --count 3 " + dsn};
    CHECK(consumer.read(6) == "1\n2\n3\n");
    REQUIRE(consumer.ends());
    CHECK(peer.message_count(queue) == 0);
}

TEST_CASE_METHOD(CommandFixture, "work says that it is not available") {
    const ProcessResult result = run(command("work", {"--", "handle"}));
    CHECK(result.status == 2);
    CHECK_THAT(result.err, ContainsSubstring("not available on Windows"));
}

} // namespace
} // namespace consoomer::testing
