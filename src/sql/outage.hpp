#pragma once

#include "connection.hpp"

#include <exception>
#include <functional>
#include <stdexcept>

namespace consoomer::sql::detail {

/// Throws what keeps the clerk from working. Each caller gets an exception of its own: ThreadSanitizer cannot see the
/// reference counts of one that threads share, and reports a race.
using Outage = std::function<void()>;

template <class Kind>
Outage outage_like(const Kind& error) {
    return [error] {
        Kind own = error;
        static_cast<std::runtime_error&>(own) = std::runtime_error{error.what()}; // a copy shares its text
        throw Kind{std::move(own)};
    };
}

/// For use in a catch block.
inline Outage current_outage() {
    try {
        throw;
    } catch (const ConnectionError& error) {
        return outage_like(error);
    } catch (const Timeout& error) {
        return outage_like(error);
    } catch (const MissingTable& error) {
        return outage_like(error);
    } catch (const DatabaseError& error) {
        return outage_like(error);
    } catch (...) {
        return [error = std::current_exception()] { std::rethrow_exception(error); };
    }
}

} // namespace consoomer::sql::detail
