#pragma once

#include <consoomer/options.hpp>

#include <string_view>

namespace consoomer {

/// Lays an `amqp-consoomer://` or `amqps-consoomer://` DSN over `base` and validates the result. No I/O.
/// Throws `InvalidArgument`, which names the cause and never shows any part of the password.
[[nodiscard]] Options parse_dsn(std::string_view dsn, Options base = {});

/// Throws `InvalidArgument`, naming the option, if `options` cannot work. `Transport` calls it.
void validate(const Options& options);

} // namespace consoomer
