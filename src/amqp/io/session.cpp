#include "session.hpp"

#include "completion.hpp"

#include <mutex>
#include <tuple>
#include <vector>

namespace consoomer::detail {

namespace {

struct SharedSessions {
    std::mutex mutex;
    std::vector<std::shared_ptr<Session>> sessions;
};

/// Never destroyed, since a static transport may close after it would be.
SharedSessions& shared_sessions() {
    static auto* const shared = new SharedSessions;
    return *shared;
}

auto identity(const ConnectionOptions& options) {
    return std::tie(options.hosts, options.user, options.password, options.vhost, options.connect_timeout,
                    options.heartbeat, options.connection_name, options.password_file, options.credentials,
                    options.login_retry_timeout);
}

} // namespace

Session::Session(const Options& options, const Log& log)
    : options_{options.connection}, tls_{options.tls}, loop_{log},
      publishing_{loop_, Direction::publishing, options_, tls_, *secrets_},
      consuming_{loop_, Direction::consuming, options_, tls_, *secrets_} {
    loop_.add_listener(publishing_);
    loop_.add_listener(consuming_);
    if (tls_.enabled) { // see `tls_stream`
        loop_.reserve_for_io_thread();
    }
}

std::shared_ptr<Session> Session::join(const Options& options, const Log& log) {
    if (!options.connection.persistent) {
        return std::make_shared<Session>(options, log);
    }
    SharedSessions& shared = shared_sessions();
    const std::lock_guard lock{shared.mutex};
    for (const auto& session : shared.sessions) {
        if (session->suits(options)) {
            ++session->users_;
            return session;
        }
    }
    // It outlives the log of the transport that made it.
    return shared.sessions.emplace_back(std::make_shared<Session>(options, Log{options.logger}));
}

void Session::leave(Clock::time_point deadline, const std::stop_token& stop) {
    if (options_.persistent) {
        SharedSessions& shared = shared_sessions();
        const std::lock_guard lock{shared.mutex};
        if (--users_ > 0) {
            return;
        }
        std::erase_if(shared.sessions, [this](const auto& session) { return session.get() == this; });
    }
    const Waiter publishing_closed{loop_};
    const Waiter consuming_closed{loop_};
    loop_.run([&] {
        publishing_.close(publishing_closed.completer());
        consuming_.close(consuming_closed.completer());
    });
    publishing_closed.wait(deadline, stop);
    consuming_closed.wait(deadline, stop);
    loop_.run([this] {
        publishing_.drop(ErrorValue::closed());
        consuming_.drop(ErrorValue::closed());
    });
    loop_.stop();
    secrets_->await_reads(deadline, stop);
}

bool Session::suits(const Options& options) const {
    return identity(options_) == identity(options.connection) && tls_ == options.tls && !loop_.is_in_forked_child();
}

} // namespace consoomer::detail
