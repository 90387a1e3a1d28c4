#pragma once

#include "arguments.hpp"
#include "target.hpp"

#include <consoomer/messenger/dead_letters.hpp>
#include <consoomer/sql/transport.hpp>

#include <functional>
#include <stop_token>

// What `failed`, `peek` and `move` share: selecting messages, and reading a queue without consuming it.
namespace consoomer::cli {

sql::Selection row_selection(const FilterArguments& filter);
messenger::DeadLetterSelection letter_selection(const FilterArguments& filter);

/// It reads no bodies.
void for_each_row(sql::Transport& queue, const sql::Selection& selection, std::size_t limit,
                  const std::function<void(const sql::Row&)>& visit, const std::stop_token& stop);
/// It reads one body at a time.
void for_each_whole_row(sql::Transport& queue, const sql::Selection& selection, std::size_t limit,
                        const std::function<void(const sql::Row&)>& visit, const std::stop_token& stop);

/// The value for `DeadLetterOptions::force`: whether the user or the management API allows a look at these queues. If
/// the API shows that it would do harm, this throws `UnsafeToBrowse`, unless the command is `draining` them.
bool may_force_look(const Options& broker, const BrowseArguments& arguments, bool draining,
                    const std::stop_token& stop);

/// The ready messages. A queue that a worker makes when it first needs it counts as empty until then.
std::size_t ready_messages(messenger::DeadLetterQueue& queue, const TargetArguments& target,
                           const std::stop_token& stop);

/// Says why messages stay in their queue, for the first few of them.
class DeclineRemarks {
public:
    void add(std::int64_t id, const Error& error);

private:
    std::size_t count_ = 0;
};

} // namespace consoomer::cli
