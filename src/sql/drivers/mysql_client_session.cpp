#include "mysql_session.hpp"

#include "platform/network.hpp"
#include "platform/signal_mask.hpp"
#include "sql/config/mysql_settings.hpp"

#include <errmsg.h>
#include <mysql.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace consoomer::sql::detail {

namespace platform = consoomer::detail::platform;

struct MysqlSession::Shared {
    std::mutex mutex;
    std::condition_variable asked;
    std::condition_variable_any answered;
    Call call;
    std::optional<MysqlReply> reply;
    bool closing = false;
    MYSQL* handle = nullptr;
};

namespace {

MYSQL* new_mysql_handle() {
    // The library would make the whole process ignore SIGPIPE. Our threads block it instead.
    [[maybe_unused]] static const int started =
        platform::keeping_sigpipe_action([] { return mysql_library_init(0, nullptr, nullptr); });
    MYSQL* const handle = mysql_init(nullptr);
    if (handle == nullptr) {
        throw std::bad_alloc{};
    }
    return handle;
}

MysqlReply failure_of(MYSQL* handle) {
    return {.error = mysql_errno(handle) != 0 ? mysql_errno(handle) : CR_UNKNOWN_ERROR, .reason = mysql_error(handle)};
}

void set_mysql_option(MYSQL* handle, mysql_option option, const void* value) {
    if (mysql_options(handle, option, value) != 0) {
        throw std::bad_alloc{};
    }
}

void set_tls_options(MYSQL* handle, const Database& database, TlsMode mode) {
    const my_bool offered = mode >= TlsMode::preferred ? 1 : 0;
    const my_bool verified = mode == TlsMode::verify_identity ? 1 : 0;
    set_mysql_option(handle, MYSQL_OPT_SSL_ENFORCE, &offered);
    set_mysql_option(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verified);
    // With a server that has no TLS the library would go on, take the connection for encrypted, and send a password in
    // the clear. It gives up first if there is a fingerprint to check, and an empty one suits any certificate.
    if (offered != 0) {
        set_mysql_option(handle, MARIADB_OPT_TLS_PEER_FP, "");
    }
    constexpr std::array<std::pair<const char*, mysql_option>, 5> files{{{"ssl_ca", MYSQL_OPT_SSL_CA},
                                                                         {"ssl_capath", MYSQL_OPT_SSL_CAPATH},
                                                                         {"ssl_cert", MYSQL_OPT_SSL_CERT},
                                                                         {"ssl_key", MYSQL_OPT_SSL_KEY},
                                                                         {"ssl_cipher", MYSQL_OPT_SSL_CIPHER}}};
    for (const auto& [name, option] : files) {
        if (const auto given = database.parameters.find(name); given != database.parameters.end()) {
            set_mysql_option(handle, option, given->second.c_str());
        }
    }
    set_mysql_option(handle, MARIADB_OPT_TLS_PASSPHRASE, ""); // or OpenSSL would ask for one at the terminal
}

MysqlReply open_mysql(MYSQL*& handle, const Database& database, TlsMode mode, unsigned timeout_seconds) {
    mysql_close(std::exchange(handle, nullptr));
    handle = new_mysql_handle();
    const unsigned protocol = uses_unix_socket(database) ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    const unsigned server_may_read_our_files = 0;
    set_mysql_option(handle, MYSQL_OPT_PROTOCOL, &protocol);
    set_mysql_option(handle, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_seconds);
    set_mysql_option(handle, MYSQL_OPT_LOCAL_INFILE, &server_may_read_our_files);
    set_mysql_option(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    set_tls_options(handle, database, mode);
    const bool has_path = database.host.starts_with('/');
    if (mysql_real_connect(handle, has_path || database.host.empty() ? "localhost" : database.host.c_str(),
                           database.user.c_str(), database.password.c_str(), database.name.c_str(),
                           database.port.empty() ? MYSQL_PORT : static_cast<unsigned>(std::stoul(database.port)),
                           has_path ? database.host.c_str() : nullptr,
                           CLIENT_FOUND_ROWS | CLIENT_MULTI_STATEMENTS | CLIENT_MULTI_RESULTS) == nullptr) {
        return failure_of(handle);
    }
    if (mode != TlsMode::disabled && mysql_get_ssl_cipher(handle) == nullptr) {
        return {.error = CR_SSL_CONNECTION_ERROR, .reason = "TLS is required, but the server does not support it"};
    }
    return {};
}

MysqlReply log_in_to_mysql(MYSQL*& handle, const Database& database, unsigned timeout_seconds) {
    const TlsMode mode = tls_mode_of(database);
    MysqlReply reply = open_mysql(handle, database, mode, timeout_seconds);
    if (mode == TlsMode::preferred && reply.error == CR_SSL_CONNECTION_ERROR) {
        return open_mysql(handle, database, TlsMode::disabled, timeout_seconds);
    }
    return reply;
}

Result read_mysql_rows(MYSQL* handle) {
    const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> result{mysql_use_result(handle), mysql_free_result};
    Result rows;
    while (const char* const* row = result ? mysql_fetch_row(result.get()) : nullptr) {
        const auto* const lengths = mysql_fetch_lengths(result.get());
        Cells& cells = rows.emplace_back();
        for (unsigned column = 0; column < mysql_num_fields(result.get()); ++column) {
            cells.emplace_back(row[column] != nullptr ? row[column] : "", lengths[column]);
        }
    }
    return rows;
}

MysqlReply run_on_mysql(MYSQL* handle, const std::string& sql) {
    if (mysql_real_query(handle, sql.data(), sql.size()) != 0) {
        return failure_of(handle);
    }
    for (;;) {
        MysqlReply reply;
        if (mysql_field_count(handle) > 0) {
            reply.rows = read_mysql_rows(handle);
            if (mysql_errno(handle) != 0) {
                return failure_of(handle);
            }
        } else {
            reply.rows_changed = mysql_affected_rows(handle);
            reply.inserted_id = static_cast<std::int64_t>(mysql_insert_id(handle));
        }
        if (mysql_more_results(handle) == 0) {
            reply.in_transaction = (handle->server_status & SERVER_STATUS_IN_TRANS) != 0;
            return reply;
        }
        if (mysql_next_result(handle) != 0) {
            return failure_of(handle);
        }
    }
}

} // namespace

MysqlSession::MysqlSession(const Log& log)
    : shared_{std::make_shared<Shared>()},
      thread_{start_thread("consoomer-sql", log, [shared = shared_] { serve(*shared); })} {}

MysqlSession::~MysqlSession() {
    if (abandoned_ && socket_ >= 0) {
        platform::shut_down_socket(socket_); // which ends the call
    }
    {
        const std::scoped_lock lock{shared_->mutex};
        shared_->closing = true;
        shared_->asked.notify_one();
    }
    if (abandoned_ && socket_ < 0) {
        thread_.detach(); // the library's own timeout ends the login
    } else {
        thread_.join();
    }
    if (socket_ >= 0) {
        platform::close_socket(socket_);
    }
}

void MysqlSession::serve(Shared& shared) {
    std::unique_lock lock{shared.mutex};
    for (;;) {
        shared.asked.wait(lock, [&shared] { return shared.closing || shared.call; });
        if (shared.closing) {
            break;
        }
        const Call call = std::exchange(shared.call, nullptr);
        lock.unlock();
        MysqlReply reply;
        try {
            reply = call(shared.handle);
        } catch (const std::exception&) {
            reply.error = CR_OUT_OF_MEMORY;
        }
        lock.lock();
        shared.reply = std::move(reply);
        shared.answered.notify_one();
    }
    lock.unlock();
    mysql_close(shared.handle);
}

std::optional<MysqlReply> MysqlSession::perform(Call call, Clock::time_point deadline, const std::stop_token& stop) {
    std::unique_lock lock{shared_->mutex};
    abandoned_ = true;
    shared_->call = std::move(call);
    shared_->asked.notify_one();
    if (!shared_->answered.wait_until(lock, stop, deadline, [this] { return shared_->reply.has_value(); })) {
        return std::nullopt;
    }
    abandoned_ = false;
    return std::exchange(shared_->reply, std::nullopt);
}

std::optional<MysqlReply> MysqlSession::log_in(const Options& options, Clock::time_point deadline,
                                               const std::stop_token& stop) {
    // A second more than ours, so that the caller learns of the timeout in our words.
    const auto limit =
        std::chrono::ceil<std::chrono::seconds>(std::min<Duration>(options.connect_timeout, std::chrono::hours{24}));
    const auto seconds = static_cast<unsigned>(limit.count()) + 1;
    auto reply = perform(
        [database = options.database, seconds](MYSQL*& handle) { return log_in_to_mysql(handle, database, seconds); },
        deadline, stop);
    if (reply && reply->error == 0) {
        std::error_code error;
        socket_ = platform::share_socket(mysql_get_socket(handle()), error);
        if (error) {
            return MysqlReply{.error = CR_IPSOCK_ERROR, .reason = error.message()};
        }
    }
    return reply;
}

std::optional<MysqlReply> MysqlSession::query(std::string sql, Clock::time_point deadline,
                                              const std::stop_token& stop) {
    return perform([text = std::move(sql)](MYSQL* handle) { return run_on_mysql(handle, text); }, deadline, stop);
}

st_mysql* MysqlSession::handle() const {
    return shared_->handle;
}

} // namespace consoomer::sql::detail
