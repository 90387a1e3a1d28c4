#pragma once

#include <consoomer/export.hpp>
#include <consoomer/probes.hpp>
#include <consoomer/prometheus.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace consoomer {

namespace detail {
class MonitoringState;
}

/// An HTTP server for `/metrics`, `/healthz` and `/readyz`. It has no login. Link `consoomer::monitoring` to use it.
///
/// It reports on the sources that you add, such as transports and workers. A probe answers 200, or 503 with a line for
/// each source that fails it. `/readyz` fails as long as there is no source.
///
/// It is thread-safe, and answers from memory on threads of its own. Its HTTP library, CivetWeb, changes how the
/// process treats SIGPIPE, and the constructor undoes that.
class CONSOOMER_API MonitoringServer {
public:
    /// Keeps one source in the server for as long as it lives. It must be destroyed before that source is destroyed or
    /// moved, so declare it after the source. Its destructor waits for a request that is in progress. It may outlive
    /// the server.
    class [[nodiscard]] Registration {
    private:
        friend class MonitoringServer;

        PrometheusCollector::Registration metrics_;
        std::shared_ptr<void> probe_;
    };

    /// Starts listening on `address`, such as "0.0.0.0:9464" or "[::1]:9464". Port 0 picks a free port. Throws
    /// `InvalidArgument` if the address has another form, and `Error` if it cannot listen there.
    explicit MonitoringServer(const std::string& address, const ProbeOptions& options = {});
    MonitoringServer(const MonitoringServer&) = delete;
    MonitoringServer& operator=(const MonitoringServer&) = delete;
    /// Waits for the requests in progress.
    ~MonitoringServer();

    /// The port that it listens on.
    [[nodiscard]] std::uint16_t port() const noexcept;

    /// Adds a transport to the metrics, as `PrometheusCollector::add` does, and to both probes. A transport connects on
    /// first use, so call its `connect()` if it should count as ready before then.
    Registration add(const std::string& name, const Transport& transport);
    /// The same for a worker.
    Registration add(const std::string& name, const messenger::Worker& worker);
    /// The same for an outbox's relay.
    Registration add(const std::string& name, const sql::Relay& relay);
    /// The same for a bus. It is ready while all the AMQP transports that it has sent to are ready.
    Registration add(const std::string& name, const messenger::Bus& bus);
    /// The same for any other source of metrics, such as `sql::Transport`. The rules of `add_probe` hold for
    /// `snapshot`.
    Registration add(const std::string& name, const std::function<Metrics()>& snapshot);
    Registration add(const std::string&, const Transport&&) = delete;
    Registration add(const std::string&, const messenger::Worker&&) = delete;
    Registration add(const std::string&, const sql::Relay&&) = delete;

    /// Adds a source to the probes only. `health` runs on the server's threads, perhaps on several at once. It must not
    /// wait or use the server. If it throws, the source counts as not ready.
    Registration add_probe(const std::string& name, std::function<Health()> health);

    /// Serves the program's own metrics too, such as a `prometheus::Registry`, for as long as they exist.
    void add_collectable(std::weak_ptr<::prometheus::Collectable> collectable);

private:
    Registration with_probe(PrometheusCollector::Registration metrics, const std::string& name,
                            std::function<Health()> health);

    std::unique_ptr<detail::MonitoringState> state_;
};

} // namespace consoomer
