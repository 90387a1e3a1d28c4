#include "handshake.hpp"

#include "field_codec.hpp"
#include "platform/process.hpp"

#include <consoomer/detail/protocol/classify.hpp>
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <charconv>
#include <span>

namespace consoomer::detail {

namespace {

Table client_properties(const ConnectionOptions& options) {
    // Without these the broker goes silent instead of saying what is wrong.
    const Table capabilities{{"authentication_failure_close", true}, {"basic.nack", true},
                             {"connection.blocked", true},           {"consumer_cancel_notify", true},
                             {"exchange_exchange_bindings", true},   {"publisher_confirms", true}};
    return {{"product", "consoomer"},
            {"platform", "C++"},
            {"connection_name", options.connection_name.value_or(printable(platform::program_name()))},
            {"capabilities", capabilities}};
}

int major_version_in(const amqp_table_t& server_properties) {
    int major = 0;
    for (const amqp_table_entry_t& entry :
         std::span{server_properties.entries, static_cast<std::size_t>(server_properties.num_entries)}) {
        if (as_text(entry.key) == "version" && entry.value.kind == AMQP_FIELD_KIND_UTF8) {
            const std::string_view version = as_text(entry.value.value.bytes);
            std::from_chars(version.data(), version.data() + version.size(), major);
        }
    }
    return major;
}

std::string advice_for_login(const ConnectionOptions& options, const TlsOptions& tls) {
    if (tls.sasl_method == SaslMethod::external) {
        return "check that ssl_cert names one of its users";
    }
    if (options.credentials) {
        return "check what the credentials callback gives";
    }
    return options.password_file.empty() ? "check the user and password" : "check the user and password_file";
}

} // namespace

std::optional<ErrorValue> Handshake::advance(Method method, FrameWriter& output) {
    if (method.id == AMQP_CONNECTION_START_METHOD && stage_ == ConnectStage::login) {
        broker_major_version_ = major_version_in(method.as<amqp_connection_start_t>().server_properties);
        return log_in(method.as<amqp_connection_start_t>(), output);
    }
    if (method.id == AMQP_CONNECTION_TUNE_METHOD && stage_ == ConnectStage::login) {
        return open_vhost(method.as<amqp_connection_tune_t>(), output);
    }
    if (method.id == AMQP_CONNECTION_OPEN_OK_METHOD && stage_ == ConnectStage::vhost) {
        stage_ = ConnectStage::established;
        return std::nullopt;
    }
    if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
        const auto& close = method.as<amqp_connection_close_t>();
        return close.reply_code == AMQP_FRAME_ERROR ? explained(refusal(close)) : refusal(close);
    }
    return ErrorValue::connection(stage_, "the peer broke the order of the AMQP handshake");
}

std::optional<ErrorValue> Handshake::log_in(const amqp_connection_start_t& start, FrameWriter& output) {
    const bool external = tls_->sasl_method == SaslMethod::external;
    const std::string mechanism = external ? "EXTERNAL" : "PLAIN";
    const std::string offered{as_text(start.mechanisms)};
    if ((" " + offered + " ").find(" " + mechanism + " ") == std::string::npos) {
        return ErrorValue::connection(stage_,
                                      "the broker offers the login mechanisms " + in_quotes(offered) + " and not " +
                                          mechanism + "; check sasl_method and the broker's auth_mechanisms",
                                      false);
    }
    const std::string response = external ? "" : '\0' + credentials_->user + '\0' + credentials_->password;
    const Table properties = client_properties(*connection_);
    Pool pool;
    amqp_connection_start_ok_t start_ok{to_amqp(properties, pool), as_bytes(mechanism), as_bytes(response),
                                        as_bytes("en_US")};
    if (!output.method(0, AMQP_CONNECTION_START_OK_METHOD, &start_ok)) {
        return ErrorValue::connection(stage_, "the user, password and connection_name are too long for an AMQP frame",
                                      false);
    }
    sent_password_ = !external;
    return std::nullopt;
}

ErrorValue Handshake::explained(ErrorValue failure) const {
    // The rest of the login's frame takes a few hundred bytes.
    constexpr std::size_t long_password = AMQP_FRAME_MIN_SIZE - 600;
    failure.stage = stage_;
    if (stage_ == ConnectStage::login && sent_password_ && credentials_->password.size() > long_password) {
        failure.message += "; the password is probably too long: RabbitMQ hangs up on a login of more than 8192 bytes "
                           "(4096 before 4.1), so use a shorter token, or raise the broker's initial_frame_max";
    }
    return failure;
}

std::optional<ErrorValue> Handshake::open_vhost(const amqp_connection_tune_t& tune, FrameWriter& output) {
    const std::size_t frame_max =
        tune.frame_max == 0 ? largest_frame : std::min<std::size_t>(tune.frame_max, largest_frame);
    if (frame_max < AMQP_FRAME_MIN_SIZE) {
        return ErrorValue::connection(stage_, "the broker's frame_max is below AMQP's minimum", false);
    }
    output.limit_frames(frame_max);
    channel_max_ = tune.channel_max != 0 ? tune.channel_max : UINT16_MAX;
    amqp_connection_tune_ok_t tune_ok{channel_max_, static_cast<std::uint32_t>(frame_max),
                                      static_cast<std::uint16_t>(connection_->heartbeat.count())};
    output.method(0, AMQP_CONNECTION_TUNE_OK_METHOD, &tune_ok);
    amqp_connection_open_t open{as_bytes(connection_->vhost), as_bytes(""), 0};
    output.method(0, AMQP_CONNECTION_OPEN_METHOD, &open);
    stage_ = ConnectStage::vhost;
    return std::nullopt;
}

ErrorValue Handshake::refusal(const amqp_connection_close_t& close) const {
    const std::string_view text = as_text(close.reply_text);
    const std::string answer = " (" + std::to_string(close.reply_code) + " " + printable(text) + ")";
    if (is_transient_reply(close.reply_code, text)) {
        return ErrorValue::connection(stage_, "the broker refused the connection" + answer);
    }
    if (stage_ == ConnectStage::vhost) {
        return ErrorValue::connection(stage_,
                                      "the broker refused vhost " + in_quotes(connection_->vhost) + answer +
                                          "; check that it exists and that the user has permissions there",
                                      false);
    }
    return ErrorValue::connection(
        stage_, "the broker refused the login" + answer + "; " + advice_for_login(*connection_, *tls_), false);
}

} // namespace consoomer::detail
