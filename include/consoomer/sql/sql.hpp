#pragma once

// All of consoomer::sql.

#include <consoomer/sql/inbox.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/sql/outbox.hpp>
#include <consoomer/sql/relay.hpp>
#include <consoomer/sql/row.hpp>
#include <consoomer/sql/transport.hpp>
#include <consoomer/sql/transports.hpp>
