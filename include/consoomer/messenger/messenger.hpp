#pragma once

// The whole messenger, and nlohmann-json for your message types.
#include <consoomer/messenger/bus.hpp>
#include <consoomer/messenger/cloud_event.hpp>
#include <consoomer/messenger/codec.hpp>
#include <consoomer/messenger/config.hpp>
#include <consoomer/messenger/context.hpp>
#include <consoomer/messenger/dead_letters.hpp>
#include <consoomer/messenger/dispatch_context.hpp>
#include <consoomer/messenger/errors.hpp>
#include <consoomer/messenger/in_memory.hpp>
#include <consoomer/messenger/metrics.hpp>
#include <consoomer/messenger/php.hpp>
#include <consoomer/messenger/retry_strategy.hpp>
#include <consoomer/messenger/stamps.hpp>
#include <consoomer/messenger/transport_factory.hpp>
#include <consoomer/messenger/worker.hpp>
#include <consoomer/stop_on_signal.hpp>
#include <consoomer/transport.hpp>

#include <nlohmann/json.hpp>
