#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace consoomer::detail::messaging {

class MessageSource;

/// A message that the worker has taken and not yet settled.
struct Job {
    MessageSource* source = nullptr;
    Envelope envelope{};

    // The rest is used only by a run that has a backlog.
    /// Which of the backlog's policies applies.
    std::size_t group = 0;
    std::optional<std::string> key{};
    /// What `order_by` threw.
    std::exception_ptr key_error{};
    /// Its source's place in the order of priority.
    std::size_t rank = 0;
    /// Counts the arrivals.
    std::uint64_t sequence = 0;
    Clock::time_point arrived{};
    std::optional<Clock::time_point> not_before{};
    /// Retries in place, which its headers do not count.
    std::size_t retries = 0;
    /// It joins no batch.
    bool alone = false;
};

} // namespace consoomer::detail::messaging
