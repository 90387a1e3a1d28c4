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

/// Serves `/metrics`, `/healthz` and `/readyz` over HTTP with no login, from `consoomer::monitoring`. A probe answers
/// 200, or 503 with a line for each source that fails it; with no source, `/readyz` fails. Answers come from memory, on
/// threads of its own. Thread-safe. Its constructor undoes the change that CivetWeb makes to SIGPIPE.
class CONSOOMER_API MonitoringServer {
public:
    /// Keeps one source in the server. It must end before that source is destroyed or moved, so declare it after the
    /// source. Its destructor waits for a request in progress. It may outlive the server.
    class [[nodiscard]] Registration {
    private:
        friend class MonitoringServer;

        PrometheusCollector::Registration metrics_;
        std::shared_ptr<void> probe_;
    };

    /// Listens at once on `address`, such as "0.0.0.0:9464" or "[::1]:9464"; port 0 picks a free one. Throws
    /// `InvalidArgument` if it has another form, and an `Error` if it cannot be used.
    explicit MonitoringServer(const std::string& address, const ProbeOptions& options = {});
    MonitoringServer(const MonitoringServer&) = delete;
    MonitoringServer& operator=(const MonitoringServer&) = delete;
    /// Waits for the requests in progress.
    ~MonitoringServer();

    [[nodiscard]] std::uint16_t port() const noexcept;

    /// Each adds a source to the metrics, as `PrometheusCollector::add` does, and to both probes. A transport connects
    /// on first use, so call its `connect()` if it is to be ready before that.
    Registration add(const std::string& name, const Transport& transport);
    Registration add(const std::string& name, const messenger::Worker& worker);
    Registration add(const std::string& name, const sql::Relay& relay);
    /// It is ready while the AMQP transports that it has sent to are.
    Registration add(const std::string& name, const messenger::Bus& bus);
    /// For another transport, such as `sql::Transport`. `snapshot` is called as `add_probe` calls its function.
    Registration add(const std::string& name, const std::function<Metrics()>& snapshot);
    Registration add(const std::string&, const Transport&&) = delete;
    Registration add(const std::string&, const messenger::Worker&&) = delete;
    Registration add(const std::string&, const sql::Relay&&) = delete;

    /// A source for the probes alone. `health` runs on the server's threads, perhaps on several at once, and must
    /// neither wait nor use the server. If it throws, the source is not ready.
    Registration add_probe(const std::string& name, std::function<Health()> health);

    /// Serves the program's own metrics too, such as a `prometheus::Registry`, for as long as they exist.
    void add_collectable(std::weak_ptr<::prometheus::Collectable> collectable);

private:
    Registration with_probe(PrometheusCollector::Registration metrics, const std::string& name,
                            std::function<Health()> health);

    std::unique_ptr<detail::MonitoringState> state_;
};

} // namespace consoomer
