#include "signed_format.hpp"

#include "cloud_event_reader.hpp"
#include "message_type.hpp"
#include "signatures.hpp"

#include "messenger/config/routing.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

class SignedFormat final : public MessageFormat {
public:
    SignedFormat(std::unique_ptr<const MessageFormat> inner, const messenger::TransportConfig& transport,
                 bool is_failure_transport)
        : inner_{std::move(inner)}, signing_{transport.signing},
          // PHP's format has everything in the body, and every release verifies a signature of that.
          dispatch_scheme_{!signing_.all_types && (signing_.body_only || transport.format == messenger::Format::php)
                               ? Signature::of_body
                               : Signature::of_message},
          is_failure_transport_{is_failure_transport} {}

    [[nodiscard]] MessageInfo read(const Envelope& envelope) const override {
        MessageInfo info = inner_->read(envelope);
        if (const std::string reason = why_untrusted(envelope); !reason.empty()) {
            throw DecodeError{reason};
        }
        return info;
    }

    [[nodiscard]] std::shared_ptr<const void> decode(const Envelope& envelope, const Handler& handler) const override {
        return inner_->decode(envelope, handler);
    }

    [[nodiscard]] std::string type_of(const Envelope& envelope) const override { return inner_->type_of(envelope); }

    [[nodiscard]] messenger::History history(const Envelope& envelope) const override {
        return inner_->history(envelope);
    }

    [[nodiscard]] std::string why_undecodable(const Envelope& envelope) const override {
        const std::string reason = inner_->why_undecodable(envelope);
        return reason.empty() ? why_untrusted(envelope) : reason;
    }

    [[nodiscard]] bool backend_can_read_type() const override { return inner_->backend_can_read_type(); }

    [[nodiscard]] Content encode(const Dispatch& dispatch) const override {
        Content content = inner_->encode(dispatch);
        if (signing_.all_types || is_listed(dispatch.type)) {
            if (signing_.secrets.empty()) {
                throw InvalidArgument{"cannot dispatch this " + in_quotes(dispatch.type) +
                                      ", which PHP takes only with a signature: " + how_to_give_the_secret};
            }
            sign(content, signing_, dispatch_scheme_);
        }
        return content;
    }

    void check_sendable(const Envelope& envelope, std::string_view transport) const override {
        inner_->check_sendable(envelope, transport);
        // Its readers may have the secret that we lack.
        const bool unchecked = check_signature(envelope, signing_) == Signature::unchecked;
        if (const std::string reason = unchecked ? "" : why_untrusted(envelope); !reason.empty()) {
            throw InvalidArgument{"not sent to " + in_quotes(transport) + ", where Symfony would refuse it: " + reason};
        }
    }

    [[nodiscard]] Headers portable_headers(const Envelope& envelope) const override {
        return inner_->portable_headers(envelope);
    }

    [[nodiscard]] Content for_retry(const Envelope& envelope, const FailedAttempt& attempt,
                                    std::chrono::milliseconds delay) const override {
        return signed_again(inner_->for_retry(envelope, attempt, delay), envelope);
    }

    [[nodiscard]] Content for_deferral(const Envelope& envelope, std::chrono::milliseconds delay) const override {
        return signed_again(inner_->for_deferral(envelope, delay), envelope);
    }

    [[nodiscard]] Content for_parking(const Envelope& envelope, const MessageFormat& from,
                                      const FailedAttempt& attempt) const override {
        return signed_again(inner_->for_parking(envelope, from, attempt), envelope);
    }

    [[nodiscard]] Content for_forwarding(const Envelope& envelope, const MessageFormat& from) const override {
        return signed_again(inner_->for_forwarding(envelope, from), envelope);
    }

private:
    static constexpr const char* how_to_give_the_secret =
        "set APP_SECRET and read the config from the project's folder, or fill in the transport's signing.secrets";

    [[nodiscard]] Content signed_again(Content content, const Envelope& original) const {
        sign_again(content, original, signing_);
        return content;
    }

    [[nodiscard]] bool is_listed(std::string_view type) const {
        return std::ranges::any_of(signing_.types, [type](const std::string& name) { return unrooted(name) == type; });
    }

    /// Our own headers, which no signature covers, can say how a body is read.
    [[nodiscard]] bool is_relabelled(const Envelope& envelope) const {
        const auto recorded = envelope.headers().text(recorded_type_header);
        return is_moved_event(envelope) ||
               (recorded && inner_->backend_can_read_type() && recorded != envelope.headers().text("type"));
    }

    [[nodiscard]] std::string why_untrusted(const Envelope& envelope) const {
        const Signature found = check_signature(envelope, signing_);
        if (found == Signature::unchecked) {
            return std::string{"the message is signed, and there is no secret to verify it with: "} +
                   how_to_give_the_secret;
        }
        if (found == Signature::wrong ||
            (found != Signature::absent && is_relabelled(envelope) && !is_signed_as_unverified(envelope.headers()))) {
            return "the message's signature is wrong: it was altered, or signed with another secret";
        }
        const bool unverified = is_signed_as_unverified(envelope.headers());
        if (signing_.all_types && (found != Signature::of_message || (unverified && !is_failure_transport_))) {
            return "this transport takes only messages with a verified signature that covers their headers";
        }
        if ((found == Signature::absent || unverified) && !signing_.types.empty() && is_listed(type_of(envelope))) {
            return "a message of this type needs a verified signature, and has none";
        }
        return {};
    }

    std::unique_ptr<const MessageFormat> inner_;
    messenger::Signing signing_;
    Signature dispatch_scheme_;
    bool is_failure_transport_;
};

} // namespace

std::unique_ptr<const MessageFormat> with_signatures(std::unique_ptr<const MessageFormat> format,
                                                     const messenger::TransportConfig& transport,
                                                     bool is_failure_transport) {
    return std::make_unique<SignedFormat>(std::move(format), transport, is_failure_transport);
}

} // namespace consoomer::detail::messaging
