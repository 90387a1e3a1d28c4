#include "browsing.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/message_json.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"

#include <consoomer/detail/config/effective_options.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace consoomer::cli {
namespace {

class Peek {
public:
    Peek(const PeekArguments& arguments, std::stop_token stop) : arguments_{&arguments}, stop_{std::move(stop)} {
        constexpr std::size_t on_a_terminal = 10;
        if (arguments.count) {
            limit_ = static_cast<std::size_t>(*arguments.count);
        } else if (on_terminal_ && !arguments.all) {
            limit_ = on_a_terminal;
        }
    }

    void at(const sql::Options& options) {
        sql::Transport queue{options};
        const auto show_row = [&](const sql::Row& row) {
            const auto* address = row.envelope.stamp<AmqpStamp>();
            show(row.envelope, {.queue = options.queue_name,
                                .routing_key = address != nullptr ? address->routing_key.value_or("") : ""});
        };
        sql::Selection selection = row_selection(arguments_->filter);
        selection.last_id = queue.count({}, stop_).last_id;
        for_each_whole_row(queue, selection, limit_, show_row, stop_);
        if (shown_ == 0 && !queue.table_exists(stop_)) {
            throw CommandError{no_table_at(options)};
        }
    }

    void at(const Options& options) {
        required_queue_names(options);
        if (std::ranges::all_of(detail::queues_of(options.topology), detail::is_stream)) {
            at_streams(options);
            return;
        }
        messenger::DeadLetterQueue queue{options, {.force = may_force_look(options, arguments_->browse, false, stop_)}};
        if (ready_messages(queue, arguments_->target, stop_) == 0 && arguments_->target.is_side_queue()) {
            return;
        }
        messenger::DeadLetterSelection selection = letter_selection(arguments_->filter);
        selection.limit = limit_;
        const auto show_letter = [this](const messenger::DeadLetter& letter) {
            show(letter.envelope, *letter.envelope.stamp<ReceivedStamp>());
        };
        queue.for_each(selection, show_letter, stop_);
    }

    void sum_up() const {
        if (shown_ == 0) {
            note(arguments_->filter.is_set() ? "no message matches" : "no message is waiting");
        } else if (shown_ == limit_ && !arguments_->count) {
            note(fmt::format("these are the first {}; --count N or --all shows more", shown_));
        }
    }

private:
    /// Consuming leaves a stream as it is. It has no end, so a silence stands for that.
    void at_streams(Options options) {
        if (arguments_->filter.is_set()) {
            throw UsageError{"in a stream, stream_offset in the DSN selects the messages, and no flag does"};
        }
        options.topology.auto_setup = false;
        options.consume.stream_offset = options.consume.stream_offset.value_or(StreamPosition::first);
        options.consume.batch_size = 1;
        QuickClosingTransport transport{std::move(options)};
        while (shown_ < limit_) {
            const std::vector<Envelope> batch = transport.get(std::chrono::seconds{2}, stop_);
            if (batch.empty()) {
                return;
            }
            transport.ack(batch.front());
            show(batch.front(), *batch.front().stamp<ReceivedStamp>());
        }
    }

    void show(const Envelope& envelope, const ReceivedStamp& received) {
        const std::string& body = envelope.body();
        print_out((arguments_->json ? message_to_json(envelope, received)
                   : on_terminal_   ? escaped(body)
                                    : body) +
                      '\n',
                  stop_);
        ++shown_;
    }

    const PeekArguments* arguments_;
    std::stop_token stop_;
    bool on_terminal_ = is_terminal(platform::standard_output);
    std::size_t limit_ = std::numeric_limits<std::size_t>::max();
    std::size_t shown_ = 0;
};

} // namespace

ExitStatus run(const PeekArguments& arguments, const std::stop_token& stop) {
    const Target target =
        without_unused_queues(Resolver{arguments.target.config, no_size_guard()}.chosen(arguments.target), stop);
    Peek peek{arguments, stop};
    std::visit([&peek](const auto& options) { peek.at(options); }, target.options);
    peek.sum_up();
    return ExitStatus::done;
}

} // namespace consoomer::cli
