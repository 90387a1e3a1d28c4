#pragma once

// The whole core. The messenger and the SQL transport have headers of their own.
#include <consoomer/blob_store.hpp>
#include <consoomer/callback.hpp>
#include <consoomer/circuit_breaker.hpp>
#include <consoomer/confirmation.hpp>
#include <consoomer/credentials.hpp>
#include <consoomer/dsn.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/events.hpp>
#include <consoomer/field.hpp>
#include <consoomer/metrics.hpp>
#include <consoomer/options.hpp>
#include <consoomer/probes.hpp>
#include <consoomer/queue_browser.hpp>
#include <consoomer/retry_policy.hpp>
#include <consoomer/serializer.hpp>
#include <consoomer/stamps.hpp>
#include <consoomer/stop_on_signal.hpp>
#include <consoomer/tracing.hpp>
#include <consoomer/transport.hpp>
