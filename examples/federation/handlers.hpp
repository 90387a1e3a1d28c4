#pragma once

#include "messages.hpp"

#include <mutex>
#include <set>
#include <string>
#include <string_view>

/// Stands in for the server's database. Handlers run on several threads, and may see a message twice.
class Store {
public:
    void add(const std::string& fact) {
        const std::scoped_lock lock{mutex_};
        facts_.insert(fact);
    }
    [[nodiscard]] bool has(const std::string& fact) const {
        const std::scoped_lock lock{mutex_};
        return facts_.contains(fact);
    }

private:
    mutable std::mutex mutex_;
    std::set<std::string> facts_;
};

/// Prints one line, from any thread.
void report(std::string_view transport, const std::string& text);

/// The bus and the store must outlive the worker.
void add_handlers(consoomer::messenger::Worker& worker, consoomer::messenger::Bus& bus, Store& store);
