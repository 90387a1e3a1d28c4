#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/line_reader.hpp"
#include "cli/terminal/message_json.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "copies.hpp"
#include "platform/environment.hpp"
#include "symfony_encoder.hpp"
#include "target.hpp"

#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <typeindex>

namespace consoomer::cli {
namespace {

/// Where no option sets a limit. RabbitMQ takes no more either, unless it is told to.
constexpr std::size_t largest_body = std::size_t{128} << 20U;

/// Counts outcomes, and reports each run of lines that failed alike as one.
class SendReport {
public:
    explicit SendReport(bool by_line) : by_line_{by_line} {}

    void confirm() {
        flush();
        ++confirmed_;
    }

    void fail(std::size_t line, const Error& error) {
        const char* outcome = error.may_have_arrived() ? "not confirmed, but may have arrived" : "not sent";
        if (!run_ || run_->kind != typeid(error) || run_->outcome != outcome ||
            (run_->kind == typeid(InvalidArgument) && run_->reason != error.what())) {
            flush();
            run_ = Run{line, line, typeid(error), outcome, with_next_step(error)};
        }
        run_->last = line;
        ++failed_;
    }

    void flush() {
        if (const auto run = std::exchange(run_, std::nullopt)) {
            const std::string lines = run->first == run->last ? fmt::format("line {}", run->first)
                                                              : fmt::format("lines {}-{}", run->first, run->last);
            note(fmt::format("{} {}: {}", by_line_ ? lines : "message", run->outcome, run->reason));
        }
    }

    [[nodiscard]] std::size_t confirmed() const { return confirmed_; }
    [[nodiscard]] std::size_t failed() const { return failed_; }

private:
    struct Run {
        std::size_t first;
        std::size_t last;
        std::type_index kind;
        std::string outcome;
        std::string reason;
    };

    bool by_line_;
    std::optional<Run> run_;
    std::size_t confirmed_ = 0;
    std::size_t failed_ = 0;
};

/// Sends in bulk, and tells the report each outcome in the order of the lines.
class BulkSender {
public:
    virtual ~BulkSender() = default;

    [[nodiscard]] virtual std::size_t body_limit() const = 0;
    /// A message that was backed up, as it is sent here. Throws `InvalidArgument` if it cannot be.
    virtual Envelope restored(const Envelope& message, const std::optional<std::string>& routing_key,
                              const std::stop_token& stop) = 0;
    /// Throws if it cannot take this message, nor any later one.
    virtual void add(std::size_t line, Envelope envelope, const std::stop_token& stop) = 0;
    /// Returns when every outcome is known, or on `stop` with the rest counted as failed.
    virtual void settle(const std::stop_token& stop) = 0;
};

class BrokerSender : public BulkSender {
public:
    BrokerSender(Options options, SendReport& report) : transport_{std::move(options)}, report_{&report} {}

    [[nodiscard]] std::size_t body_limit() const override {
        const std::size_t limit = transport_.options().consume.max_body_bytes;
        return limit > 0 ? limit : largest_body;
    }

    Envelope restored(const Envelope& message, const std::optional<std::string>& routing_key,
                      const std::stop_token& stop) override {
        if (!std::exchange(has_queues_, true)) {
            create_missing_queues(transport_, stop);
        }
        if (loses_user_id(transport_.options(), message) && !std::exchange(warned_, true)) {
            warn_of_lost_user_id();
        }
        return copy_for(transport_.options(), message, routing_key);
    }

    void add(std::size_t line, Envelope envelope, const std::stop_token& stop) override {
        while (!open_.empty() &&
               (open_.front().second.ready() || open_.size() > 2 * transport_.options().publish.max_unconfirmed)) {
            settle_oldest(stop);
        }
        open_.emplace_back(line, transport_.send_async(std::move(envelope), stop));
    }

    void settle(const std::stop_token& stop) override {
        while (!open_.empty()) {
            settle_oldest(stop);
        }
    }

private:
    void settle_oldest(const std::stop_token& stop) {
        const auto& [line, confirmation] = open_.front();
        try {
            confirmation.wait(stop);
            report_->confirm();
        } catch (const Cancelled& error) {
            report_->fail(line, Cancelled{error.what(), {.may_have_arrived = true}});
        } catch (const Error& error) {
            report_->fail(line, error);
        }
        open_.pop_front();
    }

    QuickClosingTransport transport_;
    SendReport* report_;
    std::deque<std::pair<std::size_t, Confirmation>> open_;
    bool has_queues_ = false;
    bool warned_ = false;
};

class TableSender : public BulkSender {
public:
    TableSender(sql::Options options, SendReport& report) : transport_{std::move(options)}, report_{&report} {}

    [[nodiscard]] std::size_t body_limit() const override { return largest_body; }

    Envelope restored(const Envelope& message, const std::optional<std::string>& /*routing_key*/,
                      const std::stop_token& /*stop*/) override {
        return copy_for_table(message);
    }

    void add(std::size_t line, Envelope envelope, const std::stop_token& stop) override {
        constexpr std::size_t most_rows = 500;
        constexpr std::size_t most_bytes = std::size_t{4} << 20U;
        constexpr std::chrono::milliseconds longest_wait{100};
        if (batch_.size() >= most_rows || bytes_ >= most_bytes || Clock::now() - begun_ >= longest_wait) {
            settle(stop);
        }
        if (batch_.empty()) {
            begun_ = Clock::now();
        }
        if (broken_) {
            throw CommandError{"the database did not take the lines before"};
        }
        bytes_ += envelope.body().size();
        lines_.push_back(line);
        batch_.push_back(std::move(envelope));
    }

    void settle(const std::stop_token& stop) override {
        if (batch_.empty()) {
            return;
        }
        const std::vector<std::size_t> lines = std::exchange(lines_, {});
        bytes_ = 0;
        try {
            transport_.send_all(std::exchange(batch_, {}), stop);
            std::ranges::for_each(lines, [this](std::size_t) { report_->confirm(); });
        } catch (const InvalidArgument&) {
            throw;
        } catch (const Error& error) {
            std::ranges::for_each(lines, [&](std::size_t line) { report_->fail(line, error); });
            broken_ = true;
        }
    }

private:
    sql::Transport transport_;
    SendReport* report_;
    std::vector<std::size_t> lines_;
    std::vector<Envelope> batch_;
    std::size_t bytes_ = 0;
    Clock::time_point begun_;
    bool broken_ = false;
};

std::unique_ptr<BulkSender> sender_for(Target& target, const SendArguments& arguments, SendReport& report) {
    if (target.amqp() != nullptr) {
        return std::make_unique<BrokerSender>(*target.amqp(), report);
    }
    if (arguments.routing_key || arguments.priority) {
        throw UsageError{"an SQL queue has no routing keys or priorities; leave out --routing-key and --priority"};
    }
    return std::make_unique<TableSender>(*target.sql(), report);
}

/// All but `--routing-key`.
Envelope with_flags(Envelope message, const SendArguments& arguments) {
    for (const auto& [name, value] : arguments.headers) {
        message = message.with_header(name, value);
    }
    if (arguments.content_type) {
        Properties properties = message.properties();
        properties.content_type = arguments.content_type;
        message = message.with_properties(std::move(properties));
    }
    if (arguments.priority) {
        message = message.with(PriorityStamp{static_cast<int>(*arguments.priority)});
    }
    return arguments.delay ? message.with(DelayStamp{*arguments.delay}) : message;
}

/// Everything but the body.
Envelope model_of(const SendArguments& arguments) {
    Headers headers;
    // `work` sets these for its command, so that what the command sends stays in its message's trace.
    for (const auto& [variable, header] : {std::pair{"TRACEPARENT", "traceparent"}, {"TRACESTATE", "tracestate"}}) {
        if (const std::string value = platform::environment_variable(variable).value_or(""); !value.empty()) {
            headers.set(header, value);
        }
    }
    const Envelope model = with_flags(Envelope{"", std::move(headers)}, arguments);
    return arguments.routing_key ? model.with(AmqpStamp{.routing_key = arguments.routing_key}) : model;
}

Error too_long(std::size_t limit) {
    return Error{fmt::format("longer than the limit of {} bytes (on RabbitMQ, the option max_body_bytes)", limit)};
}

/// One run of the command.
class Sending {
public:
    Sending(Resolver& resolver, Target& target, const SendArguments& arguments, std::stop_token stop)
        : arguments_{&arguments}, report_{arguments.lines || arguments.json},
          sender_{sender_for(target, arguments, report_)}, model_{model_of(arguments)},
          encoder_{arguments.json ? std::nullopt : SymfonyEncoder::if_needed(resolver, target, model_)},
          application_format_{target.application_format}, stop_{std::move(stop)},
          watch_format_{!target.transport.empty()} {}

    void send_body(std::optional<std::string> body) {
        if (!body) {
            body.emplace();
            while (body->size() <= sender_->body_limit() && read_stdin(*body, stop_)) {
            }
            if (body->empty()) {
                throw UsageError{"stdin is empty, so nothing was sent; for an empty message, give '' as BODY"};
            }
        }
        if (body->size() > sender_->body_limit()) {
            report_.fail(1, too_long(sender_->body_limit()));
        } else {
            add(1, std::move(*body));
        }
    }

    void send_lines(const std::optional<std::string>& body) {
        // JSON takes up to six bytes for one, and the headers need room too.
        constexpr std::size_t room_for_headers = std::size_t{2} << 20U;
        LineReader reader{arguments_->json ? 6 * sender_->body_limit() + room_for_headers : sender_->body_limit()};
        try {
            std::string bytes = body.value_or("");
            for (bool more = !body; more; bytes.clear()) {
                more = read_stdin(bytes, stop_);
                reader.feed(bytes);
                send_whole_lines(reader);
                if (bytes.empty()) { // The input pauses, as under `tail -f`.
                    sender_->settle(stop_);
                    report_.flush();
                }
            }
            reader.feed(bytes);
            reader.finish();
            send_whole_lines(reader);
        } catch (const UsageError&) {
            throw;
        } catch (const InvalidArgument&) {
            throw;
        } catch (const std::exception& error) {
            cut_short_ = fmt::format("line {} and all after it not sent: {}", lines_done_ + 1, with_next_step(error));
        }
    }

    ExitStatus finish(bool by_line) {
        // After a signal, what is in flight still gets a moment, which usually settles it.
        const Countdown moment{std::chrono::seconds{2}};
        sender_->settle(stop_.stop_requested() ? moment.token() : stop_);
        report_.flush();
        if (cut_short_) {
            note(*cut_short_);
        }
        if (by_line) {
            note(fmt::format("{} confirmed{}{}", counted(report_.confirmed(), "message"),
                             report_.failed() > 0 ? fmt::format(", {} not", report_.failed()) : "",
                             empty_lines_ > 0 ? fmt::format(", {} skipped", counted(empty_lines_, "empty line")) : ""));
        }
        return report_.failed() == 0 && !cut_short_ ? ExitStatus::done : ExitStatus::failed;
    }

private:
    void add(std::size_t line, std::string body) {
        if (encoder_) {
            add_encoded(*encoder_, line, std::move(body));
            return;
        }
        if (watch_format_ && !model_.headers().contains("type")) {
            warn(R"(a Symfony worker deletes a message with no type header; add -H 'type=App\Message\Name')");
            watch_format_ = false;
        } else if (watch_format_ && !is_json_container(body)) {
            warn(fmt::format("a Symfony worker deletes a body that is not a JSON object, as on line {}", line));
            watch_format_ = false;
        }
        sender_->add(line, model_.with_body(std::move(body)), stop_);
    }

    void add_encoded(const SymfonyEncoder& encoder, std::size_t line, std::string body) {
        Envelope envelope;
        try {
            envelope = encoder.encode(body);
        } catch (const InvalidArgument& error) {
            if (encoder.is_required()) {
                sender_->settle(stop_);
                report_.fail(line, error);
                return;
            }
            if (std::exchange(watch_format_, false)) {
                warn(fmt::format("line {} is sent as it is, and a Symfony worker would delete it: {}", line,
                                 error.what()));
            }
            envelope = model_.with_body(std::move(body));
        }
        sender_->add(line, std::move(envelope), stop_);
    }

    void restore(std::size_t line, const std::string& json) {
        try {
            const Envelope copy = sender_->restored(message_from_json(json), arguments_->routing_key, stop_);
            require_format(application_format_, copy);
            sender_->add(line, with_flags(copy, *arguments_), stop_);
        } catch (const InvalidArgument& error) {
            sender_->settle(stop_);
            report_.fail(line, error);
        }
    }

    void send_whole_lines(LineReader& reader) {
        while (std::optional<Line> line = reader.next()) {
            if (!line->text) {
                sender_->settle(stop_);
                report_.fail(line->number, too_long(sender_->body_limit()));
            } else if (line->text->empty()) {
                ++empty_lines_;
            } else if (arguments_->json) {
                restore(line->number, *line->text);
            } else {
                add(line->number, std::move(*line->text));
            }
            lines_done_ = line->number;
        }
    }

    const SendArguments* arguments_;
    SendReport report_;
    std::unique_ptr<BulkSender> sender_;
    Envelope model_;
    std::optional<SymfonyEncoder> encoder_;
    std::optional<messenger::Format> application_format_;
    std::stop_token stop_;
    /// For a config's transport, until the first warning.
    bool watch_format_;
    std::size_t lines_done_ = 0;
    std::size_t empty_lines_ = 0;
    std::optional<std::string> cut_short_;
};

} // namespace

ExitStatus run(const SendArguments& arguments, const std::stop_token& stop) {
    Resolver resolver{arguments.target.config};
    Target target = resolver.chosen(arguments.target);
    const bool by_line = arguments.lines || arguments.json;
    Sending sending{resolver, target, arguments, stop};
    if (!arguments.body && is_terminal(platform::standard_input)) {
        note("reading from the terminal; end with Ctrl-D");
    }
    if (by_line) {
        sending.send_lines(arguments.body);
    } else {
        sending.send_body(arguments.body);
    }
    return sending.finish(by_line);
}

} // namespace consoomer::cli
