#include "cli/process/reader_pipe.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/message_json.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "target.hpp"

#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <limits>

namespace consoomer::cli {
namespace {

std::size_t wanted_by(const ConsumeArguments& arguments) {
    return arguments.count ? static_cast<std::size_t>(*arguments.count) : std::numeric_limits<std::size_t>::max();
}

struct Prefetch {
    std::size_t total = 1;
    std::size_t per_queue = 1;
};

/// Moves messages from a `Transport` or an `sql::Transport` to stdout.
template <class Source>
class Consumption {
public:
    Consumption(Source& source, Prefetch prefetch, const ConsumeArguments& arguments)
        : source_{&source}, prefetch_{prefetch}, wanted_{wanted_by(arguments)}, idle_timeout_{arguments.idle_timeout},
          json_{arguments.json} {}

    void run(const std::stop_token& stop) {
        try {
            print_until_done(stop);
        } catch (const OutputClosed&) {
        } catch (const Cancelled&) {
        } catch (...) {
            finish(stop);
            throw;
        }
        finish(stop);
    }

private:
    struct Written {
        Envelope envelope;
        /// The offset in the output after its line.
        std::size_t end = 0;
    };

    void print_until_done(const std::stop_token& stop) {
        // The first call connects, which is not idling.
        take(Duration::zero(), stop);
        Clock::time_point last_busy = Clock::now();
        while (printed_ < wanted_ && !stop.stop_requested() && !platform::stdout_is_closed()) {
            if (!received_.empty() || take(platform::tick, stop)) {
                print_next(stop);
                // Each ack brings another delivery, which past `--count` would only go back marked as redelivered.
                ack_read(wanted_ - std::min(wanted_, prefetch_.total));
                last_busy = Clock::now();
            } else if (ack_read(wanted_) || written_.size() >= prefetch_.per_queue) {
                last_busy = Clock::now(); // The prefetch may be what kept messages away.
            } else if (idle_timeout_ && Clock::now() - last_busy >= *idle_timeout_) {
                return;
            }
        }
    }

    bool take(Duration timeout, const std::stop_token& stop) {
        std::ranges::move(source_->get(timeout, stop), std::back_inserter(received_));
        return !received_.empty();
    }

    void print_next(const std::stop_token& stop) {
        const std::string line = line_of(received_.front()) + '\n';
        pipe_.keep_step();
        // What is read is noted first, since a write that fails halfway leaves the offsets unknown.
        note_read();
        writing_ = true;
        print_out(line, stop);
        writing_ = false;
        bytes_written_ += line.size();
        written_.push_back({std::move(received_.front()), bytes_written_});
        received_.pop_front();
        ++printed_;
    }

    std::string line_of(const Envelope& envelope) {
        if (json_) {
            return message_to_json(envelope, *envelope.stamp<ReceivedStamp>());
        }
        if (on_terminal_) {
            return escaped(envelope.body());
        }
        if (wanted_ > 1 && envelope.body().find('\n') != std::string::npos && !std::exchange(warned_, true)) {
            warn("a body has line breaks, so lines and messages no longer match; --json keeps them apart");
        }
        return envelope.body();
    }

    void note_read() {
        if (!writing_) {
            bytes_read_ =
                std::max(bytes_read_, bytes_written_ - std::min(bytes_written_, platform::unread_stdout_bytes()));
        }
    }

    /// Acks what the reader has taken, up to `most` messages in all. Says whether there was any.
    bool ack_read(std::size_t most) {
        note_read();
        const std::size_t before = acked_;
        for (; acked_ < most && !written_.empty() && written_.front().end <= bytes_read_; ++acked_) {
            unacked_ += source_->ack(written_.front().envelope) ? 0U : 1U;
            written_.pop_front();
        }
        return acked_ > before;
    }

    void finish(const std::stop_token& stop) {
        source_->stop_consuming(Countdown{std::chrono::seconds{5}}.token());
        pipe_.drain(stop);
        if (!platform::stdout_is_closed()) {
            bytes_read_ = bytes_written_; // A slow reader still finds them in the pipe.
        }
        ack_read(wanted_);
        for (const Written& unread : written_) {
            source_->requeue(unread.envelope);
        }
        for (const Envelope& envelope : received_) {
            source_->requeue(envelope);
        }
        if (unacked_ > 0) {
            warn(fmt::format("the connection was lost before {} could be acked; expect them again",
                             counted(unacked_, "printed message")));
        }
    }

    Source* source_;
    Prefetch prefetch_;
    std::size_t wanted_;
    std::optional<std::chrono::milliseconds> idle_timeout_;
    bool json_;
    bool on_terminal_ = is_terminal(platform::standard_output);
    ReaderPipe pipe_;

    std::deque<Envelope> received_;
    std::deque<Written> written_;
    std::size_t printed_ = 0;
    std::size_t acked_ = 0;
    std::size_t unacked_ = 0;
    std::size_t bytes_written_ = 0;
    std::size_t bytes_read_ = 0;
    bool writing_ = false;
    bool warned_ = false;
};

/// A mistyped name would otherwise look like an empty queue, and go on collecting messages.
void announce_new_queues(Transport& transport, const std::stop_token& stop) {
    const TopologyOptions& topology = transport.options().topology;
    if (!topology.auto_setup || topology.queue_flags.passive) {
        return;
    }
    try {
        for (const TopologyFinding& finding : transport.check_topology(stop)) {
            if (finding.kind == TopologyFinding::Kind::queue && finding.state == TopologyFinding::State::missing) {
                note(fmt::format("creating queue {} for exchange {}, as it does not exist; auto_setup=0 prevents this",
                                 finding.name, topology.exchange));
            }
        }
    } catch (const Cancelled&) {
        return; // A signal ends the run that follows in the usual way.
    }
}

void consume(Options options, const ConsumeArguments& arguments, const std::stop_token& stop) {
    const std::size_t queues = required_queue_names(options).size();
    std::size_t& prefetch = options.consume.max_unacked_messages;
    prefetch = std::min(prefetch, wanted_by(arguments));
    QuickClosingTransport transport{options};
    announce_new_queues(transport, stop);
    Consumption<Transport>{transport, {prefetch, std::max<std::size_t>(1, prefetch / queues)}, arguments}.run(stop);
}

void consume(sql::Options options, const ConsumeArguments& arguments, const std::stop_token& stop) {
    constexpr std::size_t most_claims = 100;
    const std::size_t prefetch = std::min(options.prefetch.value_or(most_claims), wanted_by(arguments));
    options.prefetch = prefetch;
    sql::Transport transport{options};
    Consumption<sql::Transport>{transport, {prefetch, prefetch}, arguments}.run(stop);
    transport.flush();
}

} // namespace

ExitStatus run(const ConsumeArguments& arguments, const std::stop_token& stop) {
    const Target target =
        without_unused_queues(Resolver{arguments.target.config, no_size_guard()}.chosen(arguments.target), stop);
    std::visit([&](const auto& options) { consume(options, arguments, stop); }, target.options);
    return ExitStatus::done;
}

} // namespace consoomer::cli
