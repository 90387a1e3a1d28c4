#pragma once

#include "arguments.hpp"

#include <consoomer/sql/transport.hpp>

#include <stop_token>

// The parts of `failed` that only read. `total` is the number of selected rows.
namespace consoomer::cli {

/// It reads no bodies.
void for_each_row(sql::Transport& queue, const sql::Selection& selection, std::size_t limit,
                  const std::function<void(const sql::Row&)>& visit, const std::stop_token& stop);

void list_rows(sql::Transport& queue, const sql::Selection& selection, std::size_t total,
               const FailedArguments& arguments, const std::stop_token& stop);

void list_groups(sql::Transport& queue, const sql::Selection& selection, std::size_t total,
                 const FailedArguments& arguments, const std::stop_token& stop);

void show_rows(sql::Transport& queue, const sql::Selection& selection, bool json, const std::stop_token& stop);

} // namespace consoomer::cli
