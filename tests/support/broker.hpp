#pragma once

#include "process.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

/// "amqp-consoomer://guest:guest@127.0.0.1:PORT/%2f/EXCHANGE?QUERY"
std::string dsn_for(std::uint16_t port, std::string_view exchange, std::string_view query = {});

/// The path of a PEM file, made on first use. "ca.pem" signed all but the "stranger" ones.
///
/// | NAME.pem and NAME.key | For |
/// |---|---|
/// | server | localhost, by name only. Brokers use it |
/// | ip-only | 127.0.0.1, by address only |
/// | wrong-name | another host |
/// | expired | localhost, but past its end |
/// | stranger | localhost, signed by "stranger-ca.pem" |
/// | client | a client named guest, which can log in with EXTERNAL |
std::string certificate(std::string_view file);

/// A RabbitMQ node on 127.0.0.1 that scripts/broker started. The login is guest/guest.
class Broker {
public:
    explicit Broker(std::uint16_t port) : port_{port} {}

    [[nodiscard]] std::uint16_t port() const { return port_; }
    /// A client certificate is optional there.
    [[nodiscard]] std::uint16_t tls_port() const { return static_cast<std::uint16_t>(port_ + 1); }

    [[nodiscard]] std::string dsn(std::string_view exchange, std::string_view query = {}) const;
    /// To localhost over TLS, with `ssl_cacert` set.
    [[nodiscard]] std::string tls_dsn(std::string_view exchange, std::string_view query = {}) const;

    /// Such as "3.10.8".
    [[nodiscard]] std::string version() const;
    [[nodiscard]] int major_version() const { return std::stoi(version()); }

    /// The output of rabbitmqctl; throws if it fails. A call costs a second of CPU, so prefer a `Peer`.
    std::string ctl(const std::vector<std::string>& arguments) const; // NOLINT(modernize-use-nodiscard)

protected:
    std::string script(const std::string& verb, // NOLINT(modernize-use-nodiscard)
                       const std::vector<std::string>& arguments = {}) const;

private:
    std::uint16_t port_;
};

/// The node that all tests share, from CONSOOMER_TEST_BROKER_PORT. Use unique names there, and do not disturb it.
Broker shared_broker();

/// A node of the test's own, removed with its data at the end. Starting one takes several seconds of CPU.
class PrivateBroker : public Broker {
public:
    /// `config` holds extra lines of rabbitmq.conf, and `plugins` extra plugins with commas between them.
    explicit PrivateBroker(const std::string& config = {}, const std::string& plugins = {});
    /// Takes over a node that is running.
    explicit PrivateBroker(const Broker& node) : Broker{node} {}
    PrivateBroker(const PrivateBroker&) = delete;
    PrivateBroker& operator=(const PrivateBroker&) = delete;
    ~PrivateBroker();

    /// SIGKILL.
    void kill() const;
    /// A clean shutdown.
    void stop() const;
    /// Starts it again with its data, and returns once it accepts connections.
    void start() const;
    void restart() const;

    void raise_memory_alarm() const;
    void clear_memory_alarm() const;
};

/// A private node with the management plugin.
class ManagedBroker : public PrivateBroker {
public:
    /// With the broker's own default, the API's counts lag by five seconds.
    explicit ManagedBroker(const std::string& config = "collect_statistics_interval = 500")
        : PrivateBroker{config, "rabbitmq_management"} {}

    /// Such as "http://127.0.0.1:20004", with no login.
    [[nodiscard]] std::string management_url() const { return "http://127.0.0.1:" + std::to_string(port() + 4); }
    /// Its certificate is signed by "ca.pem".
    [[nodiscard]] std::string management_tls_url() const { return "https://localhost:" + std::to_string(port() + 5); }

    /// Calls the API as guest and returns the answer, or throws. `path` is such as "policies/%2f/name".
    std::string api(const std::string& method, const std::string& path, // NOLINT(modernize-use-nodiscard)
                    const std::string& json = {}) const;
};

/// Three private nodes in one cluster.
class Cluster {
public:
    explicit Cluster(const std::string& config = {});

    [[nodiscard]] const PrivateBroker& node(std::size_t index) const { return *nodes_.at(index); }
    [[nodiscard]] std::size_t size() const { return nodes_.size(); }
    /// Waits until every member of every quorum queue has caught up, so that any one node can be lost.
    void settle() const;
    /// Names all hosts.
    [[nodiscard]] std::string dsn(std::string_view exchange, std::string_view query = {}) const;

private:
    std::vector<std::unique_ptr<PrivateBroker>> nodes_;
};

/// A TLS listener in front of a plain port that shows another certificate, such as "expired".
class TlsFront {
public:
    TlsFront(std::string_view certificate_name, std::uint16_t target_port);

    [[nodiscard]] std::uint16_t port() const { return port_; }
    /// With `ssl_cacert` set. `host` is "localhost" or "127.0.0.1".
    [[nodiscard]] std::string dsn(std::string_view host, std::string_view exchange, std::string_view query = {}) const;
    /// Whether a client has sent that server name (SNI).
    [[nodiscard]] bool saw_server_name(std::string_view name) const;

private:
    Process process_;
    std::uint16_t port_ = 0;
};

} // namespace consoomer::testing
