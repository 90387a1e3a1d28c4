#include "byte_stream.hpp"
#include "platform/network.hpp"
#include "platform/tls.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/options.hpp>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <system_error>

namespace consoomer::detail {

namespace {

/// The oldest queued error, which is the most specific.
std::string openssl_reason() {
    const unsigned long code = ERR_peek_error();
    if (ERR_GET_LIB(code) == ERR_LIB_SYS) {
        return std::system_category().message(ERR_GET_REASON(code));
    }
    const char* reason = ERR_reason_error_string(code);
    return reason != nullptr ? reason : "unknown TLS error";
}

std::string advice_for_certificate(long result) {
    switch (result) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return "connect by a name that the certificate holds";
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return "renew it, or check this machine's clock";
    default:
        return "its CA is not trusted; point ssl_cacert at the CA that issued it";
    }
}

bool trust_system_cas(SSL_CTX* context) {
    const auto certificates = platform::system_certificates();
    if (!certificates) {
        return SSL_CTX_set_default_verify_paths(context) == 1;
    }
    for (const std::string& encoded : *certificates) {
        const auto* bytes = reinterpret_cast<const unsigned char*>(encoded.data()); // NOLINT(*-reinterpret-cast)
        // One that OpenSSL cannot read is no reason to distrust the others.
        if (const std::unique_ptr<X509, decltype(&X509_free)> certificate{
                d2i_X509(nullptr, &bytes, static_cast<long>(encoded.size())), X509_free}) {
            X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate.get());
        }
    }
    ERR_clear_error();
    return true;
}

} // namespace

class TlsContext {
public:
    explicit TlsContext(const TlsOptions& options) : verify_{options.verify} {
        ERR_clear_error();
        context_.reset(SSL_CTX_new(TLS_client_method()));
        if (!require(context_ != nullptr, "TLS cannot start") || !configure(context_.get(), options)) {
            context_.reset();
        }
    }

    /// Null if there is an `error`.
    [[nodiscard]] SSL_CTX* get() const noexcept { return context_.get(); }
    [[nodiscard]] const std::string& error() const noexcept { return setup_error_; }
    [[nodiscard]] bool verifies() const noexcept { return verify_; }

private:
    bool require(bool succeeded, const std::string& what) {
        if (!succeeded) {
            setup_error_ = what + ": " + openssl_reason();
        }
        return succeeded;
    }

    bool configure(SSL_CTX* context, const TlsOptions& options) {
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
        SSL_CTX_set_read_ahead(context, 1);
        SSL_CTX_set_default_read_buffer_len(context, std::size_t{64} << 10U);
        SSL_CTX_set_verify(context, options.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
        // With no passphrase at all, OpenSSL would ask for one at the terminal.
        passphrase_ = options.key_passphrase;
        SSL_CTX_set_default_passwd_cb_userdata(context, passphrase_.data());
        const bool trusts = options.cacert.empty()
                                ? require(trust_system_cas(context), "the system's CAs cannot be read")
                                : require(SSL_CTX_load_verify_locations(context, options.cacert.c_str(), nullptr) == 1,
                                          "ssl_cacert " + in_quotes(options.cacert) + " is not a readable PEM file");
        if (!trusts || options.cert.empty()) {
            return trusts;
        }
        const std::string& key = options.key.empty() ? options.cert : options.key;
        return require(SSL_CTX_use_certificate_chain_file(context, options.cert.c_str()) == 1,
                       "ssl_cert " + in_quotes(options.cert) + " is not a readable PEM file") &&
               require(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) == 1 &&
                           SSL_CTX_check_private_key(context) == 1,
                       "ssl_key " + in_quotes(key) + " is not the readable PEM key of ssl_cert, or " +
                           (passphrase_.empty() ? "is encrypted and needs ssl_key_passphrase"
                                                : "ssl_key_passphrase is wrong"));
    }

    std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{nullptr, SSL_CTX_free};
    std::string passphrase_;
    bool verify_;
    std::string setup_error_;
};

namespace {

class TlsStream final : public ByteStream {
public:
    TlsStream(int socket, const std::string& host, const TlsContext& context)
        : verify_{context.verifies()}, setup_error_{context.error()} {
        if (context.get() == nullptr) {
            return;
        }
        ERR_clear_error();
        ssl_.reset(SSL_new(context.get()));
        if (ssl_ == nullptr || SSL_set_fd(ssl_.get(), socket) != 1 || !expect_name(host)) {
            setup_error_ = "TLS cannot start: " + openssl_reason();
        }
    }

    Transfer handshake() override {
        if (!setup_error_.empty()) {
            return {.status = Transfer::Status::failed, .error = setup_error_, .refused = true};
        }
        ERR_clear_error();
        return outcome(SSL_connect(ssl_.get()), 0);
    }

    Transfer read(std::span<char> space) override {
        // One call gives one record at most.
        std::size_t total = 0;
        do {
            std::size_t count = 0;
            ERR_clear_error();
            const int result = SSL_read_ex(ssl_.get(), space.data() + total, space.size() - total, &count);
            if (result != 1) {
                Transfer transfer = outcome(result, 0);
                transfer.bytes = total;
                return transfer;
            }
            total += count;
        } while (total < space.size() && has_buffered());
        return {.bytes = total};
    }

    Transfer write(std::span<const std::string_view> pieces) override {
        std::size_t count = 0;
        ERR_clear_error();
        const int result = SSL_write_ex(ssl_.get(), pieces.front().data(), pieces.front().size(), &count);
        return outcome(result, count);
    }

    [[nodiscard]] bool has_buffered() const override { return SSL_has_pending(ssl_.get()) == 1; }

private:
    bool expect_name(const std::string& host) {
        if (platform::is_ip_address(host)) {
            return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), host.c_str()) == 1;
        }
        SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        std::string name = host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
        return SSL_set1_host(ssl_.get(), name.c_str()) == 1 &&
               SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data()) == 1;
    }

    Transfer outcome(int result, std::size_t bytes) {
        const std::error_code system_error = platform::last_socket_error();
        switch (SSL_get_error(ssl_.get(), result)) {
        case SSL_ERROR_NONE:
            return {.bytes = bytes};
        case SSL_ERROR_WANT_READ:
            return {.status = Transfer::Status::wants_readable};
        case SSL_ERROR_WANT_WRITE:
            return {.status = Transfer::Status::wants_writable};
        case SSL_ERROR_SSL:
            return protocol_failure();
        case SSL_ERROR_SYSCALL:
            if (system_error) {
                return {.status = Transfer::Status::failed, .error = system_error.message()};
            }
            [[fallthrough]];
        default:
            return {.status = Transfer::Status::failed, .error = "the peer closed the connection"};
        }
    }

    Transfer protocol_failure() {
        Transfer transfer{.status = Transfer::Status::failed, .error = openssl_reason(), .refused = true};
        const int reason = ERR_GET_REASON(ERR_peek_error());
        if (const long result = SSL_get_verify_result(ssl_.get()); verify_ && result != X509_V_OK) {
            transfer.error = std::string{"the broker's certificate failed the check ("} +
                             X509_verify_cert_error_string(result) + "): " + advice_for_certificate(result);
        } else if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_PACKET_LENGTH_TOO_LONG) {
            transfer.error =
                "the port does not speak TLS (" + transfer.error + "); use the broker's TLS port, usually 5671";
        } else if (reason > SSL_AD_REASON_OFFSET && reason != SSL_R_TLSV1_ALERT_INTERNAL_ERROR) {
            transfer.error = "the broker refused TLS (" + transfer.error + "); check ssl_cert and ssl_key";
        } else {
            transfer.refused = false;
        }
        return transfer;
    }

    std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{nullptr, SSL_free};
    bool verify_;
    std::string setup_error_;
};

} // namespace

std::shared_ptr<const TlsContext> load_tls_context(const TlsOptions& options) {
    auto context = std::make_shared<const TlsContext>(options);
    OPENSSL_thread_stop(); // nobody joins this thread, so its own clean-up could race with OpenSSL's at the exit
    return context;
}

std::unique_ptr<ByteStream> tls_stream(int socket, const std::string& host, const TlsContext& context) {
    return std::make_unique<TlsStream>(socket, host, context);
}

} // namespace consoomer::detail
