#include "authenticator.hpp"

#include "amqp/protocol/rabbitmq.hpp"
#include "common/waiting.hpp"

#include <consoomer/detail/config/effective_options.hpp>

namespace consoomer::detail {

Authenticator::Authenticator(EventLoop& loop, SecretsReader& reader, const ConnectionOptions& options,
                             const TlsOptions& tls)
    : loop_{&loop}, reader_{&reader}, options_{&options}, tls_{&tls}, credentials_{options.user, options.password},
      timer_{loop}, refusals_{login_retry_timeout_of(options, tls)} {}

void Authenticator::prepare(Clock::time_point deadline, const Prepared& done) {
    if (!has_changing_credentials(*options_) && !tls_->enabled) {
        done(std::nullopt, false);
        return;
    }
    using Reason = CredentialsRequest::Reason;
    read({refused_ ? Reason::refused : Reason::connect, deadline}, [this, done](const Secrets& secrets) {
        if (secrets.failure) {
            done(secrets.failure, false);
            return;
        }
        const Credentials before = std::exchange(credentials_, secrets.credentials);
        tls_context_ = secrets.tls;
        done(std::nullopt, before.user != credentials_.user || before.password != credentials_.password);
    });
}

void Authenticator::read(CredentialsRequest request, const SecretsReader::Done& done) {
    const auto finish = [this, done](const Secrets& secrets) {
        reading_.reset();
        timer_.cancel();
        done(secrets);
    };
    reader_->read(reading_.emplace(*loop_), request, finish);
    timer_.set(request.deadline, [this, finish] {
        const bool only_tls = !has_changing_credentials(*options_);
        const std::string slow = options_->credentials ? "the credentials callback did not return"
                                 : only_tls            ? "the TLS files were not read"
                                                       : "password_file was not read";
        finish({.failure =
                    ErrorValue::connection(only_tls ? ConnectStage::tls : ConnectStage::login,
                                           slow + " within " + setting("connect_timeout", options_->connect_timeout))});
    });
}

bool Authenticator::note_refusal() {
    refused_ = true;
    return has_changing_credentials(*options_);
}

/// Before the first login, a file that cannot be read or a certificate that fails is a mistake in the settings.
bool Authenticator::may_be_rotation(const ErrorValue& failure) const {
    if (failure.retryable || failure.stage < ConnectStage::tls || refusals_.length() == Duration::zero()) {
        return false;
    }
    if (options_->login_retry_timeout) {
        return true;
    }
    if (failure.stage == ConnectStage::tls || tls_->sasl_method == SaslMethod::external) {
        return reader_->have_worked();
    }
    return options_->credentials || (!options_->password_file.empty() && (refused_ || reader_->have_worked()));
}

ErrorValue Authenticator::judged(ErrorValue failure) {
    if (may_be_rotation(failure)) {
        failure.retryable = refusals_.allows_retry(Clock::now());
        failure.message += failure.retryable ? "; a consumer keeps trying for " : "; it has failed for longer than ";
        failure.message += setting("login_retry_timeout", refusals_.length());
    }
    return failure;
}

void Authenticator::on_logged_in(SendToken send_token) {
    reader_->note_login();
    refusals_.on_login();
    refused_ = false;
    tls_context_.reset();
    send_token_ = std::move(send_token);
    schedule_renewal();
}

void Authenticator::schedule_renewal() {
    if (credentials_.expires_at) {
        timer_.set(deadline_after(renewal_pause(*credentials_.expires_at, std::chrono::system_clock::now())), [this] {
            read({CredentialsRequest::Reason::renew, deadline_or_never(options_->connect_timeout)},
                 [this](const Secrets& secrets) {
                     renew_with(secrets);
                     schedule_renewal();
                 });
        });
    }
}

void Authenticator::renew_with(const Secrets& secrets) {
    const auto now = std::chrono::system_clock::now();
    if (secrets.failure) {
        warn_once(secrets.failure->message);
    } else if (!is_worth_sending(secrets.credentials, credentials_, !options_->credentials, now)) {
        if (credentials_.expires_at <= now) {
            warn_once(std::string{"it has expired, and "} +
                      (options_->credentials ? "the credentials callback" : "password_file") + " has no newer token");
        }
    } else if (send_token_(secrets.credentials.password)) {
        credentials_ = secrets.credentials;
        ++unanswered_tokens_;
        last_warning_.clear();
    } else {
        warn_once("the new token does not fit the broker's frame_max");
    }
}

void Authenticator::warn_once(const std::string& problem) {
    if (std::exchange(last_warning_, problem) != problem) {
        loop_->log().warn("cannot renew the connection's token, and will keep trying: " + problem);
    }
}

void Authenticator::on_token_accepted() {
    unanswered_tokens_ -= unanswered_tokens_ > 0 ? 1 : 0;
    loop_->log().debug("renewed the connection's token");
}

/// RabbitMQ 3.10 leaves the connection of an expired token open, and refuses each access that it checks.
bool Authenticator::blames_token(int reply_code, std::string_view text) const {
    if (!has_changing_credentials(*options_) || (reply_code != AMQP_ACCESS_REFUSED && reply_code != AMQP_NOT_ALLOWED)) {
        return false;
    }
    const bool expired = credentials_.expires_at && *credentials_.expires_at <= std::chrono::system_clock::now();
    return expired || unanswered_tokens_ > 0 || text.find(" has expired") != std::string_view::npos;
}

void Authenticator::cancel() noexcept {
    reading_.reset();
    timer_.cancel();
    unanswered_tokens_ = 0;
}

} // namespace consoomer::detail
