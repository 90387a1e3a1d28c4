#include <consoomer/credentials.hpp>

#include "common/base64.hpp"
#include "common/scope_exit.hpp"
#include "common/waiting.hpp"
#include "platform/path.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/options.hpp>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace consoomer {

namespace {

constexpr std::size_t longest_password = std::size_t{64} << 10U;

[[noreturn]] void refuse_password_file(const std::string& path, const std::string& problem) {
    throw Error{"password_file " + detail::in_quotes(path) + ' ' + problem};
}

std::string content_of_password_file(const std::string& path) {
    std::error_code error;
    const bool regular = std::filesystem::is_regular_file(detail::platform::to_path(path), error);
    if (error) {
        refuse_password_file(path, "cannot be read (" + error.message() + "); check the path");
    }
    if (!regular) {
        refuse_password_file(path, "must be an ordinary file, since it is read again for each connection");
    }
    std::ifstream file{detail::platform::to_path(path), std::ios::binary};
    if (!file) {
        refuse_password_file(path, "cannot be read (" + std::generic_category().message(errno) +
                                       "); check its owner and mode");
    }
    std::string content(longest_password + 1, '\0');
    file.read(content.data(), static_cast<std::streamsize>(content.size()));
    content.resize(static_cast<std::size_t>(file.gcount()));
    if (content.size() > longest_password) {
        refuse_password_file(path, "is longer than 64 KiB; it must hold the password alone");
    }
    return content;
}

/// Editors add a byte order mark and a line break. Spaces can be part of a password.
std::string password_in_file(const std::string& path) {
    std::string password = content_of_password_file(path);
    if (password.starts_with("\xEF\xBB\xBF")) {
        password.erase(0, 3);
    }
    password.erase(password.find_last_not_of("\r\n") + 1);
    if (password.empty()) {
        refuse_password_file(path, "is empty; write the password into it");
    }
    if (password.find('\0') != std::string::npos) {
        refuse_password_file(path, "holds a NUL byte; save it as UTF-8, not as UTF-16");
    }
    if (password.find_first_of("\r\n") != std::string::npos) {
        refuse_password_file(path, "has more than one line; it must hold the password alone");
    }
    return password;
}

Credentials ask_callback(const CredentialsCallback& callback, const CredentialsRequest& request) {
    const std::string failed = "the credentials callback failed: ";
    Credentials credentials;
    try {
        credentials = callback(request);
    } catch (const Error& error) {
        throw Error{failed + detail::printable(error.what()), {.retryable = error.retryable()}};
    } catch (const std::exception& error) {
        throw Error{failed + detail::printable(error.what())};
    } catch (...) {
        throw Error{failed + "it threw something that is not a std::exception"};
    }
    for (const std::string* text : {&credentials.user, &credentials.password}) {
        if (text->size() > longest_password || text->find('\0') != std::string::npos) {
            throw Error{failed + "it gave a user or password that holds a NUL byte or is longer than 64 KiB"};
        }
    }
    return credentials;
}

/// Empty unless `token` is a signed JSON Web Token.
std::string claims_of_token(std::string_view token) {
    if (!token.starts_with("ey") || std::ranges::count(token, '.') != 2) {
        return {};
    }
    std::string encoded{token.substr(token.find('.') + 1, token.rfind('.') - token.find('.') - 1)};
    std::ranges::replace(encoded, '-', '+');
    std::ranges::replace(encoded, '_', '/');
    encoded.append((4 - (encoded.size() % 4)) % 4, '=');
    return detail::from_base64(encoded).value_or("");
}

/// The broker judges the token, and this only times its renewal. So the earliest `exp` at any depth will do.
std::optional<std::chrono::system_clock::time_point> expiry_of_token(std::string_view token) {
    constexpr std::string_view name = "\"exp\"";
    constexpr std::uint64_t year_2200 = 7'258'118'400;
    const std::string claims = claims_of_token(token);
    std::uint64_t earliest = year_2200;
    for (std::size_t at = claims.find(name); at != std::string::npos; at = claims.find(name, at + 1)) {
        const std::size_t value = std::min(claims.find_first_not_of(": \t\r\n", at + name.size()), claims.size());
        std::uint64_t seconds = year_2200;
        std::from_chars(claims.data() + value, claims.data() + claims.size(), seconds);
        earliest = std::min(earliest, seconds);
    }
    if (earliest == year_2200) {
        return std::nullopt;
    }
    return std::chrono::system_clock::time_point{std::chrono::seconds{earliest}};
}

} // namespace

struct CredentialsCallback::State {
    Function function;
    std::mutex mutex;
    std::condition_variable returned;
    std::uint64_t calls = 0;
    /// The deadline of the latest call, while that runs.
    Clock::time_point busy_until = Clock::time_point::min();
};

std::shared_ptr<CredentialsCallback::State> CredentialsCallback::share(Function function) {
    if (!function) {
        return nullptr;
    }
    auto state = std::make_shared<State>();
    state->function = std::move(function);
    return state;
}

Credentials CredentialsCallback::operator()(const CredentialsRequest& request) const {
    if (!state_) {
        throw InvalidArgument{"the credentials callback is empty"};
    }
    State& state = *state_;
    std::unique_lock lock{state.mutex};
    while (Clock::now() < state.busy_until) {
        const Clock::time_point theirs = state.busy_until;
        detail::wait_for(lock, state.returned, std::min(theirs, request.deadline), {},
                         [&] { return state.busy_until != theirs; });
        if (Clock::now() >= request.deadline) {
            throw Timeout{"an earlier call of it has not returned"};
        }
    }
    state.busy_until = request.deadline;
    const std::uint64_t call = ++state.calls;
    lock.unlock();
    const detail::ScopeExit let_next_begin{[&] {
        const std::lock_guard guard{state.mutex};
        if (state.calls == call) {
            state.busy_until = Clock::time_point::min();
            state.returned.notify_all();
        }
    }};
    return state.function(request);
}

Credentials credentials_of(const ConnectionOptions& options, const CredentialsRequest& request) {
    Credentials credentials;
    if (options.credentials) {
        credentials = ask_callback(options.credentials, request);
    } else if (!options.password_file.empty()) {
        credentials.password = password_in_file(options.password_file);
    } else {
        return {options.user, options.password};
    }
    if (credentials.user.empty()) {
        credentials.user = options.user;
    }
    if (!credentials.expires_at) {
        credentials.expires_at = expiry_of_token(credentials.password);
    }
    return credentials;
}

} // namespace consoomer
