#pragma once

// All of consoomer::sql.

#include <consoomer/sql/options.hpp>
#include <consoomer/sql/row.hpp>
#include <consoomer/sql/transport.hpp>
#include <consoomer/sql/transports.hpp>
