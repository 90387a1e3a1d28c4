#pragma once

#include <consoomer/messenger/detail/backend.hpp>

#include <memory>
#include <string>

namespace consoomer::detail::messaging {

/// The queues and the clock of one bus's `in-memory://` transports.
class MemoryBroker;

std::shared_ptr<MemoryBroker> make_memory_broker();
std::unique_ptr<Backend> open_memory_backend(std::shared_ptr<MemoryBroker> broker, std::string transport);

} // namespace consoomer::detail::messaging
