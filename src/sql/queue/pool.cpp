#include "pool.hpp"

namespace consoomer::sql::detail {

// PostgreSQL syncs concurrent commits together. SQLite has one writer at a time.
Pool::Pool(const Options& options)
    : options_{options}, vacancies_{options.database.driver == Driver::sqlite ? 1U : 4U} {
    idle_.reserve(vacancies_);
}

Pool::Lease Pool::lease(IfMissing if_missing, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (!room_.wait_until(lock, stop, deadline_after(options_.query_timeout), [this] { return vacancies_ > 0; })) {
        throw_if_stopped(options_, stop);
        throw Timeout{"every connection to " + to_string(options_.database) + " stayed busy for query_timeout"};
    }
    --vacancies_;
    for (; !idle_.empty(); ++lost_) {
        std::unique_ptr<Connection> connection = std::move(idle_.back());
        idle_.pop_back();
        if (connection->reusable()) {
            return {connection.release(), {this}};
        }
    }
    lock.unlock();
    try {
        Lease fresh{connect(options_, if_missing, stop).release(), {this}};
        const std::scoped_lock counting{mutex_};
        connected_ = true;
        if (lost_ > 0) {
            --lost_;
            ++reconnects_;
        }
        return fresh;
    } catch (...) {
        lock.lock();
        connected_ = false;
        ++vacancies_;
        room_.notify_all();
        throw;
    }
}

void Pool::give_back(Connection* returned) noexcept {
    std::unique_ptr<Connection> connection{returned};
    const std::scoped_lock lock{mutex_};
    connected_ = connection->reusable();
    if (*connected_) {
        idle_.push_back(std::move(connection));
    } else {
        // What silenced this one has likely silenced the others, and each would cost a caller a timeout.
        idle_.clear();
        ++lost_;
    }
    ++vacancies_;
    room_.notify_all();
}

void Pool::disconnect() {
    const std::scoped_lock lock{mutex_};
    idle_.clear();
    connected_.reset();
}

void Pool::report(Metrics& metrics, std::optional<bool>& connected) const {
    const std::scoped_lock lock{mutex_};
    metrics.reconnects += reconnects_;
    if (connected_) {
        connected = connected_;
    }
}

} // namespace consoomer::sql::detail
