#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

/// libFuzzer or replay.cpp calls it for each input. An exception is a finding.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size); // NOLINT(*-identifier-naming)

inline void expect(bool holds, std::string_view rule, std::string_view evidence = {}) {
    if (!holds) {
        throw std::logic_error{"expected that " + std::string{rule} + ": " + std::string{evidence}};
    }
}
