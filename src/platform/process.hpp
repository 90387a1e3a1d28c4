#pragma once

#include <cstdint>
#include <string_view>

namespace consoomer::detail::platform {

/// Differs between a process and the child of its fork. It costs no system call.
std::uint64_t fork_generation() noexcept;

/// The file name that the program was started by.
std::string_view program_name();

} // namespace consoomer::detail::platform
