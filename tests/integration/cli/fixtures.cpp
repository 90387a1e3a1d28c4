#include "fixtures.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>

namespace consoomer::testing {

Words cli_words(Words arguments) {
    arguments.insert(arguments.begin(), program("consoomer"));
    return arguments;
}

ProcessResult cli(const Words& arguments, const ProcessOptions& options) {
    return run(cli_words(arguments), options);
}

std::string cli_ok(const Words& arguments, const ProcessOptions& options) {
    return run_checked(cli_words(arguments), options);
}

Words in_shell(const std::string& script, const Words& arguments) {
    Words words = cli_words(arguments);
    words.insert(words.begin(), {"bash", "-o", "pipefail", "-c", script, "bash"});
    return words;
}

std::string json_at(const std::string& document, const std::string& pointer) {
    const nlohmann::json value = nlohmann::json::parse(document).at(nlohmann::json::json_pointer{pointer});
    return value.is_string() ? value.get<std::string>() : value.dump();
}

std::size_t json_size(const std::string& document) {
    return nlohmann::json::parse(document).size();
}

Words lines_of(const std::string& text) {
    Words lines;
    std::istringstream stream{text};
    for (std::string line; std::getline(stream, line);) {
        lines.push_back(line);
    }
    return lines;
}

Words numbered(std::size_t count) {
    Words bodies;
    for (std::size_t i = 0; i < count; ++i) {
        bodies.push_back(std::to_string(i));
    }
    return bodies;
}

BoundQueue::BoundQueue() {
    peer.declare_exchange(name);
    peer.declare_queue(name);
    peer.bind(name, name);
}

std::string BoundQueue::dsn(const std::string& query) const {
    return shared_broker().dsn(name, "queue=" + name + (query.empty() ? "" : "&" + query));
}

bool BoundQueue::comes_to(std::size_t messages) {
    return wait_until([&] { return peer.consumer_count(name) == 0 && peer.message_count(name) == messages; });
}

Application::Application(Database database) {
    constexpr std::string_view yaml = R"(framework:
  messenger:
    serializer:
      default_serializer: messenger.transport.symfony_serializer
    transports:
      sync: 'sync://'
      async:
        dsn: 'amqp://guest:guest@127.0.0.1:{0}/%2f/{1}'
        failure_transport: failed
        retry_strategy: {{max_retries: 1, delay: 50, jitter: 0}}
      failed:
        dsn: '{2}?table_name={3}&queue_name=failed'
        failure_transport: dead
        retry_strategy: {{max_retries: 0}}
      dead: '{2}?table_name={3}&queue_name=dead'
)";
    const std::string url = database == Database::sqlite  ? "sqlite:///" + folder.file("app.db")
                            : database == Database::mysql ? shared_mysql().url()
                                                          : shared_postgres().url();
    config = folder.write("messenger.yaml", fmt::format(yaml, shared_broker().port(), queue, url, table));
    ok({"setup"});
}

Words Application::with_config(Words arguments) const {
    arguments.insert(std::ranges::find(arguments, "--"), {"--config", config});
    return arguments;
}

ProcessResult Application::run(const Words& arguments, const ProcessOptions& options) const {
    return cli(with_config(arguments), options);
}

std::string Application::ok(const Words& arguments, const ProcessOptions& options) const {
    return cli_ok(with_config(arguments), options);
}

void Application::publish(const std::string& body, Table headers) {
    headers.set("type", R"(App\Message\Ping)");
    peer.publish(queue, "", {.body = body, .headers = std::move(headers)});
}

void Application::add_failed(const std::string& lines, const std::string& type, const std::string& error,
                             const std::string& origin) const {
    const auto stamp = [](std::string_view name, const nlohmann::json& entry) {
        return fmt::format(R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\{}=[{}])", name, entry.dump());
    };
    ok({"send", "failed", "--lines", "-H", "type=" + type, "-H",
        stamp("ErrorDetailsStamp",
              {{"exceptionClass", "RuntimeException"}, {"exceptionCode", 0}, {"exceptionMessage", error}}),
        "-H", stamp("SentToFailureTransportStamp", {{"originalReceiverName", origin}})},
       {.input = lines});
}

std::size_t Application::rows_in(const std::string& transport) const {
    return json_size(ok({"failed", "list", transport, "--json"}));
}

OnTerminal::OnTerminal(const Words& arguments, const std::string& script)
    : master_{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)} {
    const winsize size{24, 80, 0, 0};
    if (master_ < 0 || ::unlockpt(master_) != 0 || ::ioctl(master_, TIOCSWINSZ, &size) != 0) {
        throw std::system_error{errno, std::generic_category(), "cannot open a terminal"};
    }
    const std::string path = ::ptsname(master_);
    // Held open, so that what the program wrote can still be read after its end.
    slave_ = ::open(path.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC);
    process_ = std::make_unique<Process>(in_shell(fmt::format("exec <{0} >{0} 2>&1; {1}", path, script), arguments));
}

OnTerminal::~OnTerminal() {
    process_.reset();
    ::close(slave_);
    ::close(master_);
}

void OnTerminal::read_available() {
    std::array<char, 4096> bytes{};
    for (ssize_t count = 0; (count = ::read(master_, bytes.data(), bytes.size())) > 0;) {
        seen_.append(bytes.data(), static_cast<std::size_t>(count));
    }
}

bool OnTerminal::wait_for(std::string_view text) {
    return wait_until([&] {
        read_available();
        return seen_.find(text) != std::string::npos;
    });
}

void OnTerminal::type(std::string_view text) const {
    REQUIRE(::write(master_, text.data(), text.size()) == static_cast<ssize_t>(text.size()));
}

ProcessResult OnTerminal::finish() {
    REQUIRE(wait_until([&] {
        read_available();
        return !process_->running();
    }));
    read_available();
    ProcessResult result = process_->wait();
    for (const std::string& line : lines_of(seen_)) {
        result.out += line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)) + '\n';
    }
    return result;
}

} // namespace consoomer::testing
