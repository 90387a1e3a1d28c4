#pragma once

#include "broker.hpp"
#include "paths.hpp"
#include "process.hpp"

#include <cstdint>
#include <cstdlib>
#include <string>

namespace consoomer::testing {

/// A MinIO server of the test's own, with the bucket "claims", removed with its data at the end.
///
/// It points this process's AWS variables, and so its children's, at that server. They stay so afterwards, so that no
/// request can ever go to AWS. A store reads them when it is opened.
class Minio {
public:
    enum class Scheme { http, https };

    explicit Minio(Scheme scheme = Scheme::http)
        : port_{static_cast<std::uint16_t>(
              std::stoi(run_checked({source_path("scripts/minio"), "start"},
                                    {.env = {{"CONSOOMER_MINIO_TLS", scheme == Scheme::https ? "1" : ""}}}, 180s)))} {
        set("AWS_ENDPOINT_URL",
            (scheme == Scheme::https ? "https://localhost:" : "http://127.0.0.1:") + std::to_string(port_));
        set("AWS_ACCESS_KEY_ID", "consoomer");
        set("AWS_SECRET_ACCESS_KEY", "consoomer-secret");
        set("AWS_CA_BUNDLE", scheme == Scheme::https ? certificate("ca.pem") : "");
        set("no_proxy", "*");
        for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"}) {
            set(name, "");
        }
    }
    Minio(const Minio&) = delete;
    Minio& operator=(const Minio&) = delete;
    ~Minio() { static_cast<void>(run(command("remove"))); }

    static void set(const char* name, const std::string& value) {
        setenv(name, value.c_str(), 1); // NOLINT(concurrency-mt-unsafe): between the uses of a store
    }

    [[nodiscard]] std::uint16_t port() const { return port_; }

    /// SIGKILL.
    void kill() const { run_checked(command("kill")); }
    /// Starts it again with its data, and returns once it is ready.
    void start() const { run_checked(command("start"), {}, 180s); }

private:
    [[nodiscard]] std::vector<std::string> command(const std::string& verb) const {
        return {source_path("scripts/minio"), verb, std::to_string(port_)};
    }

    std::uint16_t port_;
};

} // namespace consoomer::testing
