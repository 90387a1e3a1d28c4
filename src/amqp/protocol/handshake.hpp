#pragma once

#include "error_value.hpp"
#include "frame_reader.hpp"
#include "frame_writer.hpp"

#include <consoomer/options.hpp>

#include <cstdint>
#include <optional>

namespace consoomer::detail {

/// The login conversation. It does no I/O.
class Handshake {
public:
    /// All must outlive it.
    Handshake(const ConnectionOptions& connection, const TlsOptions& tls, const Credentials& credentials)
        : connection_{&connection}, tls_{&tls}, credentials_{&credentials} {}

    /// Answers one of the broker's methods, or says why the login has failed.
    [[nodiscard]] std::optional<ErrorValue> advance(Method method, FrameWriter& output);

    /// For a connection that failed during the handshake: adds the stage, and a cause that the broker leaves unsaid.
    [[nodiscard]] ErrorValue explained(ErrorValue failure) const;

    /// `login`, then `vhost`, then `established`.
    [[nodiscard]] ConnectStage stage() const noexcept { return stage_; }
    [[nodiscard]] std::uint16_t channel_max() const noexcept { return channel_max_; }
    /// Zero if the broker did not say.
    [[nodiscard]] int broker_major_version() const noexcept { return broker_major_version_; }

private:
    std::optional<ErrorValue> log_in(const amqp_connection_start_t& start, FrameWriter& output);
    std::optional<ErrorValue> open_vhost(const amqp_connection_tune_t& tune, FrameWriter& output);
    [[nodiscard]] ErrorValue refusal(const amqp_connection_close_t& close) const;

    const ConnectionOptions* connection_;
    const TlsOptions* tls_;
    const Credentials* credentials_;
    ConnectStage stage_ = ConnectStage::login;
    std::uint16_t channel_max_ = 0;
    int broker_major_version_ = 0;
    bool sent_password_ = false;
};

} // namespace consoomer::detail
