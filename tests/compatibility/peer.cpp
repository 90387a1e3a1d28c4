// One side of an upgrade. scripts/compatibility builds it against each release and against today's library, so it may
// use only what the first release had.
//   compatibility_peer store|read NAME BROKER_PORT POSTGRES_URL SQLITE_URL
// `store` leaves messages in every state under NAME. `read` takes them, and fails unless each is whole.

#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <future>
#include <set>

namespace {

using namespace consoomer;
using namespace std::chrono_literals;
using Names = std::multiset<std::string>;

/// Long enough that the reader usually finds the messages still waiting. Nothing fails if it does not.
constexpr auto delay = 3000ms;
constexpr auto patience = 60s;

void require(bool condition, const std::string& problem) {
    if (!condition) {
        throw std::runtime_error{problem};
    }
}

void require_names(const Names& got, const Names& wanted) {
    require(got == wanted, fmt::format("got [{}] instead of [{}]", fmt::join(got, ", "), fmt::join(wanted, ", ")));
}

std::string binary_body(const std::string& name) {
    return name + std::string{"\0\xFF Grüße", 10};
}

Envelope sample(const std::string& name) {
    return Envelope{binary_body(name),
                    {{"type", "Sample"},
                     {"text", "a\"b\\ü"},
                     {"not UTF-8", "\xFF"},
                     {"narrow", std::int16_t{-7}},
                     {"nested", Table{{"list", Array{std::int64_t{1} << 40U, 1.5, true}}}}},
                    {.content_type = "application/x-sample",
                     .priority = 3,
                     .correlation_id = "c-1",
                     .message_id = name,
                     .timestamp = Timestamp{1'800'000'000},
                     .app_id = "shop"}};
}

/// Returns its name. The first release's rows do not keep an integer's width, or the delivery mode.
std::string checked_sample(const Envelope& envelope) {
    std::string name = envelope.properties().message_id.value_or("");
    const Envelope wanted = sample(name);
    require(envelope.body() == wanted.body(), "the body of '" + name + "' has changed");
    Properties properties = envelope.properties();
    properties.delivery_mode.reset();
    require(properties == wanted.properties(), "the properties of '" + name + "' have changed");
    for (const auto& [header, value] : wanted.headers()) {
        const Field& got = envelope.headers().at(header);
        require(got == value || (value.integer() && got.integer() == value.integer()),
                fmt::format("header '{}' of '{}' has changed", header, name));
    }
    return name;
}

/// The reader sends the same delay, so both builds declare and use the same delay queues.
template <class AnyTransport>
void pass_samples(bool storing, const std::string& dsn) {
    AnyTransport transport{dsn};
    transport.setup();
    if (storing) {
        transport.send(sample("queued"));
        transport.send(sample("delayed").with(DelayStamp{delay}));
        return;
    }
    transport.send(sample("the reader's").with(DelayStamp{delay}));
    const Names wanted{"queued", "delayed", "the reader's"};
    Names names;
    for (const auto end = Clock::now() + patience; names.size() < wanted.size() && Clock::now() < end;) {
        for (const Envelope& envelope : transport.get(1s)) {
            names.insert(checked_sample(envelope));
            transport.ack(envelope);
        }
    }
    require_names(names, wanted);
}

struct Job {
    std::string name{};
    std::string text = "Grüße \"🎉\"";
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, name, text)

/// A transport that is worked, and its failure transport.
class Application {
public:
    Application(const std::string& jobs, const std::string& failed)
        : bus_{{.transports = {{.name = "jobs",
                                .dsn = jobs,
                                .retry_strategy = {.delay = delay, .multiplier = 1, .jitter = 0},
                                .failure_transport = "failed"},
                               {.name = "failed", .dsn = failed}}},
               sql::transports()} {
        bus_.declare<Job>("App\\Job").route_to("jobs");
        bus_.setup_all();
    }

    void store() {
        dispatch("retried");
        dispatch("parked");
        const auto fail = [](const Job& job, const messenger::Context&) {
            if (job.name == "parked") {
                throw messenger::Unrecoverable{"for good"};
            }
            throw std::runtime_error{"for now"};
        };
        require_names(work("jobs", 2, fail), {"retried 0", "parked 0"});
        dispatch("queued");
        dispatch("delayed", delay);
    }

    /// The retried message fails once more, so both builds declare and use the same retry queue.
    void read() {
        messenger::History history;
        const auto send_back = [&](const Job&, const messenger::Context& context) {
            history = messenger::history_of(context.envelope);
            bus_.send_back(context.envelope);
        };
        require_names(work("failed", 1, send_back), {"parked 0"});
        require(history.original_transport == "jobs" && history.error && history.error->message == "for good",
                "the parked message has lost its history");
        const auto retry_again = [](const Job&, const messenger::Context& context) {
            require(context.retry_count != 1, "once more");
        };
        require_names(work("jobs", 5, retry_again), {"queued 0", "delayed 0", "parked 0", "retried 1", "retried 2"});
    }

private:
    void dispatch(const std::string& name, std::chrono::milliseconds wait = {}) {
        bus_.dispatch(Job{.name = name}, DelayStamp{wait}, messenger::HeaderStamp{"tenant", "acme"});
    }

    /// The name and retry count of each message that it took.
    Names work(const std::string& transport, std::size_t count,
               const std::function<void(const Job&, const messenger::Context&)>& handler) {
        Names names;
        messenger::Worker worker{bus_, {.transports = {transport}, .message_limit = count, .time_limit = patience}};
        worker.on<Job>([&](const Job& job, const messenger::Context& context) {
            const bool whole = job.text == Job{}.text && context.envelope.headers().text("tenant") == "acme";
            names.insert(fmt::format("{} {}{}", job.name, context.retry_count, whole ? "" : " (changed)"));
            handler(job, context);
        });
        worker.run();
        return names;
    }

    messenger::Bus bus_;
};

/// Runs its checks side by side, since each mostly waits.
class Checks {
public:
    void start(std::string title, std::function<void()> check) {
        running_.emplace_back(std::move(title), std::async(std::launch::async, std::move(check)));
    }

    bool all_pass() {
        bool passed = true;
        for (auto& [title, outcome] : running_) {
            try {
                outcome.get();
            } catch (const std::exception& error) {
                fmt::print(stderr, "FAILED: {}: {}\n", title, error.what());
                passed = false;
            }
        }
        return passed;
    }

private:
    std::vector<std::pair<std::string, std::future<void>>> running_;
};

} // namespace

int main(int count, char** words) try {
    const std::vector<std::string> arguments(words + 1, words + count);
    const bool storing = arguments.at(0) == "store";
    const std::string& name = arguments.at(1);
    const auto broker = [&](const std::string& queue, const std::string& query) {
        return fmt::format("amqp-consoomer://guest:guest@127.0.0.1:{0}/%2f/{1}_{2}?queue={1}_{2}&confirm_timeout=30"
                           "&routing_key=key&default_publish_routing_key=key&{3}",
                           arguments.at(2), name, queue, query);
    };
    const auto symfony = [&](const std::string& queue) {
        return fmt::format("amqp://guest:guest@127.0.0.1:{}/%2f/{}_{}", arguments.at(2), name, queue);
    };
    const auto table = [&](const std::string& database, const std::string& queue) {
        return fmt::format("{}?table_name={}&queue_name={}", arguments.at(database == "SQLite" ? 4 : 3), name, queue);
    };

    Checks checks;
    const auto start_jobs = [&](const std::string& title, const std::string& jobs, const std::string& failed) {
        checks.start("a worker on " + title, [=] {
            Application application{jobs, failed};
            storing ? application.store() : application.read();
        });
    };
    start_jobs("Symfony's DSN", symfony("jobs"), symfony("failed"));
    for (const std::string strategy : {"queue", "ladder"}) {
        for (const std::string type : {"classic", "quorum"}) {
            const std::string query = fmt::format("delay.strategy={}&delay.queue_type={}", strategy, type);
            const std::string dsn = broker(strategy + type, query);
            checks.start(query, [=] { pass_samples<Transport>(storing, dsn); });
        }
        start_jobs("delay.strategy=" + strategy, broker(strategy + "_jobs", "delay.strategy=" + strategy),
                   table(strategy == "queue" ? "PostgreSQL" : "SQLite", "failed_on_broker"));
    }
    for (const std::string database : {"PostgreSQL", "SQLite"}) {
        checks.start(database, [=, dsn = table(database, "samples")] { pass_samples<sql::Transport>(storing, dsn); });
        start_jobs(database, table(database, "jobs"), table(database, "failed"));
    }
    return checks.all_pass() ? 0 : 1;
} catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 2;
}
