#pragma once

#include "sql/drivers/connection.hpp"

#include <cstdint>
#include <string>

namespace consoomer::sql::detail {

/// What keeps the claim loop from working, as plain values: each caller gets an exception of its own, and no exception
/// object or text is shared between threads.
class Outage {
public:
    /// For use in a catch block. What is not one of our errors, such as a lack of memory or threads, may pass.
    static Outage current() noexcept {
        Outage outage;
        try {
            outage.describe_current();
        } catch (...) { // no memory for the text
            outage.text_.clear();
        }
        return outage;
    }

    [[noreturn]] void raise() const {
        const std::string text = text_.empty() ? "the SQL transport's thread ran out of memory" : text_;
        switch (kind_) {
        case Kind::connection:
            throw ConnectionError{text, stage_, traits_};
        case Kind::timeout:
            throw Timeout{text, traits_};
        case Kind::database:
            throw DatabaseError{text, traits_};
        case Kind::argument:
            throw InvalidArgument{text};
        case Kind::other:
            break;
        }
        throw Error{text, traits_};
    }

private:
    enum class Kind : std::uint8_t { connection, timeout, database, argument, other };

    void describe_current() {
        try {
            throw;
        } catch (const ConnectionError& error) {
            stage_ = error.stage();
            describe(Kind::connection, error);
        } catch (const Timeout& error) {
            describe(Kind::timeout, error);
        } catch (const DatabaseError& error) {
            describe(Kind::database, error);
        } catch (const InvalidArgument& error) {
            describe(Kind::argument, error);
        } catch (const Error& error) {
            describe(Kind::other, error);
        } catch (const std::exception& error) {
            text_ = std::string{"the SQL transport's thread failed: "} + error.what();
        }
    }

    void describe(Kind kind, const Error& error) {
        kind_ = kind;
        traits_ = {.retryable = error.retryable(), .may_have_arrived = error.may_have_arrived()};
        text_ = error.what();
    }

    Kind kind_ = Kind::other;
    std::string text_;
    ErrorTraits traits_{.retryable = true};
    ConnectStage stage_ = ConnectStage::established;
};

} // namespace consoomer::sql::detail
