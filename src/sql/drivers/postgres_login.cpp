#include "postgres_login.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <sstream>

namespace consoomer::sql::detail {

namespace {

using Keywords = std::map<std::string, std::string>;

Keywords keywords_for(const Options& options) {
    const Database& database = options.database;
    const auto per_host = std::chrono::ceil<std::chrono::seconds>(
        std::clamp<Duration>(options.connect_timeout, std::chrono::seconds{2}, std::chrono::hours{24}));
    Keywords keywords = database.parameters;
    keywords.insert({{"host", database.host},
                     {"port", database.port},
                     {"user", database.user},
                     {"password", database.password},
                     {"dbname", database.name},
                     {"fallback_application_name", "consoomer"},
                     {"keepalives_idle", "30"},
                     {"keepalives_interval", "10"},
                     {"keepalives_count", "3"}});
    keywords["connect_timeout"] = std::to_string(per_host.count());
    keywords["client_encoding"] = "UTF8";
    return keywords;
}

/// Null if memory ran out.
Session open_session(const Keywords& keywords) try {
    std::vector<const char*> names;
    std::vector<const char*> values;
    for (const auto& [name, value] : keywords) {
        names.push_back(name.c_str());
        values.push_back(value.c_str());
    }
    names.push_back(nullptr);
    values.push_back(nullptr);
    return {PQconnectdbParams(names.data(), values.data(), 0), PQfinish};
} catch (const std::bad_alloc&) {
    return {nullptr, PQfinish};
}

// libpq gives no code for a failed connect. Words that we do not know, as in another language, count as passing.
ConnectionError refusal(const Options& options, const std::string& reason) {
    struct Symptom {
        std::string_view words;
        ConnectStage stage;
        bool retryable;
    };
    constexpr std::array<Symptom, 14> symptoms{{
        {"could not translate host name", ConnectStage::lookup, true},
        {"for connection option", ConnectStage::tcp, false},
        {"certificate", ConnectStage::tls, false},
        {"does not support SSL", ConnectStage::tls, false},
        {"invalid sslmode", ConnectStage::tls, false},
        {"authentication failed", ConnectStage::login, false},
        {"no password supplied", ConnectStage::login, false},
        {"pg_hba.conf", ConnectStage::login, false},
        {"FATAL: role", ConnectStage::login, false},
        {"permission denied for database", ConnectStage::vhost, false},
        {"does not exist", ConnectStage::vhost, false},
        {"FATAL:", ConnectStage::login, true},
        {"SSL", ConnectStage::tls, true},
        {"", ConnectStage::tcp, true},
    }};
    const Symptom& match = *std::ranges::find_if(
        symptoms, [&](const Symptom& symptom) { return reason.find(symptom.words) != std::string::npos; });
    return ConnectionError{fmt::format("cannot connect to {}: {}", to_string(options.database), reason),
                           match.stage,
                           {.retryable = match.retryable}};
}

} // namespace

std::string last_error(const PGconn* session) {
    std::istringstream words{PQerrorMessage(session)};
    std::string line;
    for (std::string word; words >> word;) {
        line += line.empty() ? word : ' ' + word;
    }
    return printable(line);
}

// Even libpq's non-blocking connect blocks in the name lookup, and never moves on from a silent host to the next. So
// the blocking one runs on a thread that we can walk away from, and that libpq's own timeout ends.
Session log_in(const Options& options, const std::stop_token& stop) {
    struct Attempt {
        std::mutex mutex;
        std::condition_variable_any ended;
        std::optional<Session> session;
    };
    throw_if_stopped(options, stop);
    const auto attempt = std::make_shared<Attempt>();
    std::thread thread =
        start_thread("consoomer-sql", Log{options.logger}, [attempt, keywords = keywords_for(options)] {
            Session session = open_session(keywords);
            const std::scoped_lock lock{attempt->mutex};
            attempt->session = std::move(session);
            attempt->ended.notify_one();
        });

    const auto further_hosts = std::ranges::count(options.database.host, ',');
    const Duration per_host = std::min<Duration>(options.connect_timeout, std::chrono::hours{24});
    const Duration limit = per_host + (further_hosts * std::max<Duration>(per_host, std::chrono::seconds{2}));
    std::unique_lock lock{attempt->mutex};
    if (!attempt->ended.wait_until(lock, stop, deadline_after(limit), [&] { return attempt->session.has_value(); })) {
        thread.detach();
        throw_if_stopped(options, stop);
        throw refusal(options, fmt::format("no answer within connect_timeout ({} s)",
                                           std::chrono::duration<double>{per_host}.count()));
    }
    Session session = std::move(attempt->session).value();
    lock.unlock();
    thread.join();
    if (PQstatus(session.get()) != CONNECTION_OK) {
        throw refusal(options, session ? last_error(session.get()) : "out of memory");
    }
    return session;
}

} // namespace consoomer::sql::detail
