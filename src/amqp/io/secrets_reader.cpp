#include "secrets_reader.hpp"

#include "common/waiting.hpp"

#include <algorithm>
#include <system_error>

namespace consoomer::detail {

namespace {

/// Each is a thread.
constexpr std::size_t most_running_reads = 16;

Task no_secrets(const SecretsReader::Done& done, const std::string& reason) {
    return [done, reason] { done({.failure = ErrorValue::connection(ConnectStage::login, reason)}); };
}

} // namespace

void SecretsReader::read(BackgroundCall& call, const CredentialsRequest& request, const Done& done) {
    std::shared_ptr<void> running = begin_read(request.deadline);
    if (!running) {
        call.continue_with(no_secrets(done, "too many earlier reads of the credentials have not ended; check the "
                                            "credentials callback, and the disk that holds the files"));
        return;
    }
    try {
        call.start("consoomer-login", [self = shared_from_this(), running = std::move(running), request, done] {
            return [secrets = self->read_here(request), done] { done(secrets); };
        });
    } catch (const std::system_error& error) {
        call.continue_with(no_secrets(done, std::string{"no thread can read the credentials: "} + error.what()));
    }
}

std::shared_ptr<void> SecretsReader::begin_read(Clock::time_point deadline) {
    std::unique_lock lock{mutex_};
    if (deadlines_.size() >= most_running_reads) {
        return nullptr;
    }
    const auto entry = deadlines_.insert(deadlines_.end(), deadline);
    lock.unlock();
    return {static_cast<void*>(this), [self = shared_from_this(), entry](void*) {
                const std::lock_guard guard{self->mutex_};
                self->deadlines_.erase(entry);
                self->read_ended_.notify_all();
            }};
}

Secrets SecretsReader::read_here(const CredentialsRequest& request) const {
    Secrets secrets;
    try {
        secrets.credentials = credentials_of(options_, request);
    } catch (const Error& error) {
        secrets.failure = ErrorValue::connection(ConnectStage::login, error.what(), error.retryable());
    }
    if (tls_.enabled && !secrets.failure && request.reason != CredentialsRequest::Reason::renew) {
        secrets.tls = load_tls_context(tls_);
    }
    return secrets;
}

void SecretsReader::await_reads(Clock::time_point deadline, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (!deadlines_.empty()) {
        const std::size_t running = deadlines_.size();
        const Clock::time_point until = std::min(deadline, *std::ranges::max_element(deadlines_));
        if (!wait_for(lock, read_ended_, until, stop, [&] { return deadlines_.size() != running; })) {
            return;
        }
    }
}

} // namespace consoomer::detail
