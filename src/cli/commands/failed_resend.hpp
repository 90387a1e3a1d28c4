#pragma once

#include "arguments.hpp"
#include "target.hpp"

#include <functional>
#include <stop_token>

namespace consoomer::cli {

/// Sends a failed message on with a fresh count, and returns once that is confirmed.
using Resend = std::function<void(const Envelope&)>;

/// A terminal is asked before more messages than this are sent.
inline constexpr std::size_t retry_flood = 1000;

/// Says what to do about the messages that could not be sent, if there are any.
void note_declined(std::size_t count);

/// Where `failed retry` sends messages, by `--to` and `--queue`. It must not outlive `resolver`.
Resend resend_for(Resolver& resolver, const Target& source, const FailedArguments& arguments,
                  const std::stop_token& stop);

} // namespace consoomer::cli
