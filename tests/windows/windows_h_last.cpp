// Our headers, and then windows.h. Asio would include it too early, so round_trip.cpp alone has those for Asio.

#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include "whole_windows_h.hpp"

consoomer::Envelope greeting() {
    return consoomer::Envelope{R"({"text":"hello"})", {}, {.type = "greeting"}};
}
