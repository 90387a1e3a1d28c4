#include "cli/management/inspection.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "risks.hpp"
#include "target.hpp"

#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <random>

namespace consoomer::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto round_trip_limit = 5s;
constexpr int access_refused = 403;

/// Prints each finding as it is made, or collects them for JSON.
class Report {
public:
    Report(bool json, std::stop_token stop) : json_{json}, stop_{std::move(stop)} {}

    void pass(const std::string& stage, const std::string& detail) {
        checks_.emplace_back(Table{{"stage", stage}, {"ok", true}, {"detail", detail}});
        show("ok", stage, detail);
    }

    void fail(const std::string& stage, const std::string& detail, const std::string& advice) {
        if (stop_.stop_requested()) {
            throw Cancelled{"interrupted"};
        }
        healthy_ = false;
        checks_.emplace_back(Table{{"stage", stage}, {"ok", false}, {"detail", detail}, {"advice", advice}});
        show("FAIL", stage, detail);
        show("", "what to do", advice);
    }

    void warn(const std::string& kind, const std::string& text) {
        warnings_.emplace_back(Table{{"kind", kind}, {"detail", text}});
        show("warn", kind, text);
    }

    void add(const Finding& finding) {
        if (finding.level == Finding::Level::ok) {
            pass(finding.stage, finding.detail);
            return;
        }
        const bool failed = finding.level == Finding::Level::failure;
        if (failed) {
            fail(finding.stage, finding.detail, finding.advice);
        } else {
            warn(finding.stage, finding.detail + (finding.advice.empty() ? "" : ". ") + finding.advice);
        }
        if (!finding.command.empty()) {
            Field& entry = failed ? checks_.back() : warnings_.back();
            Table with_command = *entry.get_if<Table>();
            with_command.set("command", finding.command);
            entry = std::move(with_command);
            if (!json_) { // on one line, so that it can be copied
                print_out(fmt::format("{:6}{:12}{}\n", "", "run", escaped(finding.command)), stop_);
            }
        }
    }

    ExitStatus finish() {
        if (json_) {
            const Table all{{"ok", healthy_}, {"checks", checks_}, {"warnings", warnings_}};
            print_out(to_json(all, JsonStyle::indented) + '\n', stop_);
        }
        return healthy_ ? ExitStatus::done : ExitStatus::failed;
    }

private:
    void show(std::string_view status, std::string_view stage, std::string_view text) const {
        if (!json_) {
            const std::size_t width = stdout_width().value_or(std::numeric_limits<std::size_t>::max());
            print_out(hanging(fmt::format("{:6}{:12}", status, stage), escaped(text), width - 1), stop_);
        }
    }

    bool json_;
    std::stop_token stop_;
    bool healthy_ = true;
    Array checks_;
    Array warnings_;
};

struct Step {
    ConnectStage stage;
    std::string name;
    /// What is true if it passes, and what to do if not.
    std::string finding;
    std::string advice;
};

/// Connects once, and reports the steps up to the one that the error names. Says whether all passed.
bool check_steps(const std::vector<Step>& steps, const std::function<void()>& connect, Report& report) {
    std::optional<ConnectionError> failure;
    try {
        connect();
    } catch (const ConnectionError& error) {
        failure = error;
    }
    for (const Step& step : steps) {
        if (failure && (failure->stage() <= step.stage || &step == &steps.back())) {
            report.fail(step.name, failure->what(), step.advice);
            return false;
        }
        report.pass(step.name, step.finding);
    }
    return true;
}

Step name_step(const std::string& host) {
    return {ConnectStage::lookup, "name", host + " resolves",
            "Check the host's spelling and this machine's DNS: getent hosts " + host};
}

std::vector<Step> steps_of(const Options& options) {
    const ConnectionOptions& connection = options.connection;
    const std::string place = place_of(options);
    return {
        name_step(connection.hosts.front().name),
        {ConnectStage::tcp, "TCP", place.substr(0, place.find(',')) + " accepts connections",
         "Check that RabbitMQ runs there and on that port (rabbitmq-diagnostics listeners), and that no firewall is in "
         "the way."},
        {ConnectStage::tls, "TLS", options.tls.enabled ? "the certificate is valid for this host" : "not used",
         "Check that this is the TLS port (usually 5671), that ssl_cacert holds the CA of the broker's certificate, "
         "and "
         "that the certificate is current and names this host."},
        {ConnectStage::login, "login", "as " + connection.user,
         "If the login was refused, check the user (rabbitmqctl list_users) and percent-encode the password; guest "
         "works only from the broker's own machine. If no AMQP answer came, check the port and whether it needs TLS."},
        {ConnectStage::vhost, "vhost", connection.vhost + " is open to this user",
         fmt::format("Check that it exists (rabbitmqctl list_vhosts) and that {} may use it (rabbitmqctl "
                     "list_user_permissions). A DSN writes the vhost / as %2f.",
                     connection.user)}};
}

std::vector<Step> steps_of(const sql::Database& database) {
    if (database.driver == sql::Driver::sqlite) {
        return {{ConnectStage::established, "database", database.name,
                 "Check the path, and that this user may write to the file and its folder. A relative path is written "
                 "sqlite:///./app.db."}};
    }
    if (database.driver == sql::Driver::mysql) {
        return {name_step(database.host.empty() || database.host.starts_with('/') ? "localhost" : database.host),
                {ConnectStage::tcp, "TCP", "the server accepts connections",
                 "Check that MySQL or MariaDB runs there and on that port (mysqladmin ping), its bind_address, and the "
                 "firewall. localhost with no port means the Unix socket; write 127.0.0.1 for TCP."},
                {ConnectStage::tls, "TLS", "as ssl_mode asks", "Check ssl_mode, ssl_ca and the server's certificate."},
                {ConnectStage::login, "login", database.user.empty() ? "as the system's user" : "as " + database.user,
                 "Check the user and the hosts that it may come from (SELECT user, host FROM mysql.user), and "
                 "percent-encode the password."},
                {ConnectStage::vhost, "database", database.name + " is open to this user",
                 "Check that it exists (SHOW DATABASES) and that the user has rights on it (SHOW GRANTS)."}};
    }
    return {name_step(database.host.empty() ? "localhost" : database.host),
            {ConnectStage::tcp, "TCP", "the server accepts connections",
             "Check that PostgreSQL runs there and on that port (pg_isready), its listen_addresses, and the firewall."},
            {ConnectStage::tls, "TLS", "as sslmode asks", "Check sslmode, sslrootcert and the server's certificate."},
            {ConnectStage::login, "login", database.user.empty() ? "as the system's user" : "as " + database.user,
             "Check the user and pg_hba.conf, and percent-encode the password."},
            {ConnectStage::vhost, "database", database.name + " is open to this user",
             "Check that it exists (psql -l) and that the user may connect to it."}};
}

/// Each host by itself, since a connection would hide a dead one. Returns those that work.
std::vector<Host> check_hosts(const Options& options, Report& report, const std::stop_token& stop) {
    std::vector<Host> working;
    for (const Host& host : options.connection.hosts) {
        Options one = options;
        one.connection.hosts = {host};
        if (check_steps(steps_of(one), [&] { QuickClosingTransport{one}.connect(stop); }, report)) {
            working.push_back(host);
        }
    }
    return working;
}

bool check_topology(Transport& transport, Report& report, const std::stop_token& stop) {
    std::vector<std::string> matching;
    bool sound = true;
    for (const TopologyFinding& finding : transport.check_topology(stop)) {
        const std::string what = (finding.kind == TopologyFinding::Kind::queue ? "queue " : "exchange ") + finding.name;
        if (!finding.checked) {
            report.warn("topology", fmt::format("Not tried: this user may not compare the settings of {}.", what));
        }
        if (finding.state == TopologyFinding::State::matches) {
            matching.push_back(what);
            continue;
        }
        sound = false;
        if (finding.state == TopologyFinding::State::missing) {
            report.fail("topology", what + " does not exist",
                        "Check its name and the vhost, or run: consoomer setup TARGET");
        } else {
            report.fail("topology", what + " differs: " + finding.detail,
                        "Change the DSN to match what the broker has. To change the broker instead, empty and delete "
                        "it, then run: consoomer setup TARGET");
        }
    }
    if (sound) {
        report.pass("topology", matching.empty() ? "nothing to declare" : fmt::format("{}", fmt::join(matching, ", ")));
    }
    return sound;
}

/// The broker takes any name for it, and drops what it cannot dead-letter.
void check_dead_letter_exchanges(const Options& given, Report& report, const std::stop_token& stop) {
    for (const QueueOptions& queue : queues_to_review(given)) {
        const std::string exchange{queue.arguments.text("x-dead-letter-exchange").value_or("")};
        const std::string key{queue.arguments.text("x-dead-letter-routing-key").value_or("")};
        if (exchange.empty() && key.empty()) {
            continue;
        }
        Options lookup{.connection = given.connection, .tls = given.tls, .logger = given.logger};
        // The nameless exchange takes the key for a queue's name.
        lookup.topology = {.exchange = exchange.empty() ? "amq.default" : exchange,
                           .exchange_flags = {.passive = !exchange.empty()},
                           .queue_flags = {.passive = exchange.empty()},
                           .queue = exchange.empty() ? key : ""};
        const std::string what = exchange.empty() ? "queue " + key : "exchange " + exchange;
        for (const TopologyFinding& finding : QuickClosingTransport{lookup}.check_topology(stop)) {
            if (!finding.checked) {
                report.warn("topology", fmt::format("Not tried: this user may not look up {}.", what));
            } else if (finding.state == TopologyFinding::State::missing) {
                report.fail("topology",
                            fmt::format("queue {} dead-letters to {}, which does not exist", queue.name, what),
                            "Rejected and expired messages are lost until it does. Create it, with a queue that keeps "
                            "them, or correct x-dead-letter-exchange.");
            }
        }
    }
}

void check_backlogs(Transport& transport, Report& report, const std::stop_token& stop) {
    const bool streams = transport.options().topology.queue_type == QueueType::stream;
    if (streams || queue_names(transport.options()).empty()) {
        return;
    }
    std::vector<QueueStats> queues;
    try {
        queues = transport.queue_stats(stop);
    } catch (const BrokerError& refusal) {
        if (refusal.reply_code() != access_refused) {
            throw;
        }
        report.warn("backlog", "Not tried: this user may not count the messages of the queues.");
    }
    for (const QueueStats& queue : queues) {
        if (queue.messages > 0 && queue.consumers == 0) {
            report.warn("backlog", fmt::format("Queue {} has {} and no consumer. Start its worker; one that polls "
                                               "is not counted.",
                                               queue.name, counted(queue.messages, "message")));
        }
    }
}

std::string private_queue_name() {
    std::random_device random;
    return fmt::format("consoomer.doctor.{:08x}{:08x}", random(), random());
}

/// Through a `Transport` or an `sql::Transport` on a queue of our own.
template <class AnyTransport>
void make_round_trip(AnyTransport& transport, Report& report, const std::stop_token& stop) {
    static_cast<void>(transport.get(Duration::zero(), stop));
    const Clock::time_point start = Clock::now();
    transport.send(Envelope{"ping"}, stop);
    const std::vector<Envelope> answer = transport.get(round_trip_limit, stop);
    if (answer.empty()) {
        throw Timeout{"the message was confirmed but not delivered"};
    }
    transport.ack(answer.front());
    report.pass("round trip", fmt::format("{:.1f} ms on a private queue",
                                          std::chrono::duration<double, std::milli>{Clock::now() - start}.count()));
}

void check_round_trip(const Options& given, Report& report, const std::stop_token& stop) {
    const std::string queue = private_queue_name();
    // Exclusive, so the broker deletes it whatever becomes of us.
    QuickClosingTransport transport{
        Options{.connection = given.connection,
                .tls = given.tls,
                .topology = {.exchange = "amq.default",
                             .durable = false,
                             .queue_flags = {.exclusive = true},
                             .queue = queue,
                             .queue_type = QueueType::classic},
                .publish = {.default_publish_routing_key = queue, .confirm_timeout = round_trip_limit},
                .logger = given.logger}};
    try {
        make_round_trip(transport, report, stop);
    } catch (const Error& error) {
        const auto* refusal = dynamic_cast<const BrokerError*>(&error);
        if (refusal != nullptr && refusal->reply_code() == access_refused) {
            report.warn("round trip", "Not tried: this user may not use queues named consoomer.doctor.* through the "
                                      "default exchange.");
        } else {
            report.fail(
                "round trip", error.what(),
                transport.health().blocked
                    ? "The broker takes no messages under a memory or disk alarm (rabbitmq-diagnostics alarms). "
                      "Free disk space or drain the longest queues; consumers still work."
                    : "The broker is overloaded or the network drops traffic. Look at the broker's log and at "
                      "rabbitmq-diagnostics status.");
        }
    }
}

/// A connection would report such a file as a failed login, after steps that it never took.
bool check_password_file(const ConnectionOptions& connection, Report& report) {
    try {
        static_cast<void>(credentials_of(connection));
        return true;
    } catch (const Error& error) {
        report.fail("password", error.what(),
                    "The file must hold the password or token alone, and this user must be able to read it.");
        return false;
    }
}

/// Says whether the dead-letter routes were checked.
bool check_with_api(const ManagementApi& api, const Target& target, Report& report, const std::stop_token& stop) {
    const bool for_worker = !target.transport.empty();
    try {
        return inspect(
            api, std::get<Options>(target.options), for_worker,
            [&report](const Finding& finding) { report.add(finding); }, stop);
    } catch (const ManagementError& error) {
        report.fail("management", error.what(), "Correct that, or run without the API: --management ''");
        return false;
    }
}

/// Says whether the topology is sound.
bool examine_over_amqp(Options& options, Report& report, const std::stop_token& stop) {
    options.retry = {};
    options.connection.persistent = false;
    options.connection.hosts = check_hosts(options, report, stop);
    if (options.connection.hosts.empty()) {
        return false;
    }
    try {
        QuickClosingTransport transport{options};
        if (check_topology(transport, report, stop)) {
            check_round_trip(options, report, stop);
            check_backlogs(transport, report, stop);
            return true;
        }
    } catch (const Error& error) {
        report.fail("topology", error.what(),
                    "Check the user's permissions (rabbitmqctl list_permissions), and that the queues' nodes are up "
                    "(rabbitmqctl cluster_status).");
    }
    return false;
}

void examine_broker(const Target& target, const DoctorArguments& arguments, Report& report,
                    const std::stop_token& stop) {
    Options options = std::get<Options>(target.options);
    const std::optional<ManagementApi> api = ManagementApi::configured(arguments.management, options);
    if (!check_password_file(options.connection, report)) {
        return;
    }
    const bool sound = examine_over_amqp(options, report, stop);
    if ((api && check_with_api(*api, target, report, stop)) || !sound) {
        return;
    }
    try {
        check_dead_letter_exchanges(options, report, stop);
    } catch (const Error& error) {
        report.fail("topology", error.what(), "Check the broker's log, and run this again.");
    }
}

void check_round_trip(sql::Options options, Report& report, const std::stop_token& stop) {
    options.queue_name = private_queue_name();
    sql::Transport transport{options};
    try {
        make_round_trip(transport, report, stop);
        transport.flush(stop);
    } catch (const Error& error) {
        report.fail("round trip", error.what(),
                    "Check that the user may insert, update and delete in the table, that the database is not a "
                    "read-only replica, and that its disk is not full.");
    }
}

void examine(const sql::Options& options, Report& report, const std::stop_token& stop) {
    sql::Transport transport{options};
    try {
        bool exists = false;
        if (!check_steps(steps_of(options.database), [&] { exists = transport.table_exists(stop); }, report)) {
            return;
        }
        if (!exists) {
            report.fail("table", options.table_name + " does not exist",
                        "Check the database and table_name, or run: consoomer setup TARGET");
            return;
        }
        const sql::Counts counts = transport.count({}, stop);
        report.pass("table", fmt::format("{} has {} in {}", options.table_name, counted(counts.total(), "message"),
                                         options.queue_name));
        check_round_trip(options, report, stop);
        if (counts.ready > 0 && counts.claimed == 0) {
            report.warn("backlog", fmt::format("Queue {} has {} and no consumer holds any. Start its worker, or look "
                                               "at them: consoomer failed list TARGET --group",
                                               options.queue_name, counted(counts.ready, "ready message")));
        }
    } catch (const Error& error) {
        report.fail("table", error.what(),
                    "Check that it is a table of messages, as 'consoomer setup' makes, and that the user may read it.");
    }
}

} // namespace

ExitStatus run(const DoctorArguments& arguments, const std::stop_token& stop) {
    const Target target = Resolver{arguments.target.config}.one(arguments.target.name);
    Report report{arguments.json, stop};
    if (const auto* database = std::get_if<sql::Options>(&target.options)) {
        examine(*database, report, stop);
    } else {
        examine_broker(target, arguments, report, stop);
    }
    for (const std::string& risk : risks_of(target)) {
        report.warn("setting", risk);
    }
    return report.finish();
}

} // namespace consoomer::cli
