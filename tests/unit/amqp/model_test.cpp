// The confirm window and the ack ledger against a model of the broker, in random orders of all that can happen.
#include "support/catch.hpp"
#include "support/random.hpp"

#include <consoomer/detail/consume/ack_ledger.hpp>
#include <consoomer/detail/publish/confirm_window.hpp>

#include <deque>
#include <map>
#include <set>

namespace {

using consoomer::detail::AckLedger;
using consoomer::detail::ConfirmWindow;
using consoomer::detail::ReturnKey;
using consoomer::detail::Verdict;
using consoomer::testing::Random;

/// A publisher that resends what times out or loses its channel, and a broker whose answers may be long on their way.
class PublishModel {
public:
    explicit PublishModel(Random& random) : random_{&random} {}

    void step() {
        const std::size_t choice = random_->below(100);
        if (choice < 25) {
            send_new();
        } else if (choice < 37) {
            resend();
        } else if (choice < 62) {
            broker_confirms();
        } else if (choice < 92) {
            client_reads();
        } else if (choice < 99) {
            time_out();
        } else {
            reconnect();
        }
        REQUIRE(window_.size() + to_resend_.size() + ended_.size() == messages_.size());
    }

    void finish() {
        while (!to_resend_.empty() || !unconfirmed_.empty() || !answers_.empty()) {
            resend();
            broker_confirms();
            client_reads();
        }
        REQUIRE(ended_.size() == messages_.size());
        REQUIRE(window_.empty());
        REQUIRE(window_.abandoned() == 0);
    }

private:
    enum class Truth { stored, returned, nacked };

    struct Message {
        /// What a return would echo.
        ReturnKey key;
        /// Whether the transport made its id. A program's own may be shared.
        std::optional<std::string> unique_id;
        /// What the broker did with its latest attempt.
        Truth truth = Truth::stored;
        bool routable = true;
        bool ever_stored = false;
    };

    struct Answer {
        Truth kind;
        std::uint64_t number = 0;
        bool multiple = false;
        ReturnKey echo{};
    };

    [[nodiscard]] auto key_of() const {
        return [this](std::size_t index) {
            const Message& message = messages_[index];
            return message.unique_id ? ReturnKey::of_unique_id(*message.unique_id) : message.key;
        };
    }

    /// Two messages differ in their id, their body or a header, or else only by when they were sent.
    void send_new() {
        const std::string text = std::to_string(messages_.size());
        const std::size_t differs_in = random_->below(3);
        const consoomer::Headers headers{{"h", differs_in == 2 ? text : ""}};
        messages_.push_back(
            {.key = ReturnKey::of(differs_in == 0 ? text : "own", "x", "k", differs_in == 1 ? text : "", headers),
             .unique_id = differs_in == 0 ? std::optional{text} : std::nullopt,
             .routable = random_->chance(0.5)});
        write(messages_.size() - 1);
    }

    void resend() {
        if (!to_resend_.empty()) {
            const std::size_t index = to_resend_.front();
            to_resend_.pop_front();
            // Someone may have bound or unbound a queue meanwhile.
            messages_[index].routable = messages_[index].routable != random_->chance(0.3);
            write(index);
        }
    }

    void write(std::size_t index) {
        Message& message = messages_[index];
        window_.push(index);
        const Truth if_routed = random_->chance(0.15) ? Truth::nacked : Truth::stored;
        message.truth = message.routable ? if_routed : Truth::returned;
        message.ever_stored = message.ever_stored || message.truth == Truth::stored;
        unconfirmed_[++number_] = message.truth;
        if (!message.routable) {
            answers_.push_back({.kind = Truth::returned, .echo = message.key});
        }
    }

    void broker_confirms() {
        if (unconfirmed_.empty()) {
            return;
        }
        const auto last = std::next(unconfirmed_.begin(), static_cast<long>(random_->below(unconfirmed_.size())));
        // What no queue has to store is acked before anything later is answered.
        for (auto earlier = unconfirmed_.begin(); earlier != last;) {
            if (earlier->second == Truth::returned) {
                answers_.push_back({.kind = Truth::stored, .number = earlier->first});
            }
            earlier = earlier->second == Truth::returned ? unconfirmed_.erase(earlier) : std::next(earlier);
        }
        const Truth kind = last->second == Truth::nacked ? Truth::nacked : Truth::stored;
        const bool multiple = random_->chance(0.5) && std::all_of(unconfirmed_.begin(), last, [&](const auto& earlier) {
                                  return earlier.second == kind;
                              });
        answers_.push_back({.kind = kind, .number = last->first, .multiple = multiple});
        unconfirmed_.erase(multiple ? unconfirmed_.begin() : last, std::next(last));
    }

    void client_reads() {
        if (answers_.empty()) {
            return;
        }
        const Answer answer = answers_.front();
        answers_.pop_front();
        if (answer.kind == Truth::returned) {
            REQUIRE(window_.note_return(answer.echo, key_of()));
            return;
        }
        std::vector<std::size_t> settled;
        std::vector<std::size_t> returned;
        if (answer.kind == Truth::nacked) {
            window_.nack(answer.number, answer.multiple, settled);
        } else {
            window_.ack(answer.number, answer.multiple, settled, returned);
        }
        end(settled, answer.kind);
        end(returned, Truth::returned);
    }

    void end(const std::vector<std::size_t>& indexes, Truth reported) {
        for (const std::size_t index : indexes) {
            // A resend that was returned may count as stored if, and only if, an earlier attempt was.
            const Message& message = messages_[index];
            REQUIRE((message.truth == reported || (reported == Truth::stored && message.ever_stored)));
            REQUIRE(ended_.insert(index).second);
        }
    }

    void time_out() {
        std::vector<std::size_t> overdue;
        window_.abandon_if([this](std::size_t) { return random_->chance(0.4); }, key_of(), overdue);
        to_resend_.insert(to_resend_.end(), overdue.begin(), overdue.end());
    }

    void reconnect() {
        std::vector<std::size_t> in_flight;
        window_.reset(in_flight);
        to_resend_.insert(to_resend_.end(), in_flight.begin(), in_flight.end());
        answers_.clear();
        unconfirmed_.clear();
        number_ = 0;
    }

    Random* random_;
    ConfirmWindow<std::size_t> window_;
    std::vector<Message> messages_;
    std::deque<std::size_t> to_resend_;
    std::set<std::size_t> ended_;
    // The broker's.
    std::uint64_t number_ = 0;
    std::map<std::uint64_t, Truth> unconfirmed_;
    std::deque<Answer> answers_;
};

/// A consumer that settles in any order, and a broker that closes the channel if a tag is not unacked.
class ConsumeModel {
public:
    explicit ConsumeModel(Random& random) : random_{&random}, queues_{random.between<std::size_t>(1, 4)} {}

    void step() {
        const std::size_t choice = random_->below(100);
        if (choice < 45 || undecided_.empty()) {
            deliver();
        } else if (choice < 88) {
            decide();
        } else if (choice < 99) {
            flush();
        } else {
            reconnect();
        }
    }

private:
    void deliver() {
        const std::size_t queue = random_->below(queues_);
        ledger_.delivered(++last_tag_, queue);
        unacked_[last_tag_] = queue;
        undecided_.push_back(last_tag_);
    }

    void decide() {
        const auto tag =
            undecided_.begin() + (random_->chance(0.6) ? 0 : static_cast<long>(random_->below(undecided_.size())));
        decided_[*tag] =
            random_->chance(0.8) ? Verdict::ack : random_->pick(std::array{Verdict::reject, Verdict::requeue});
        REQUIRE(ledger_.decide(*tag, decided_[*tag]));
        REQUIRE_FALSE(ledger_.decide(*tag, Verdict::reject));
        undecided_.erase(tag);
    }

    void flush() {
        std::vector<consoomer::detail::Settlement> frames;
        ledger_.take(frames);
        std::map<std::uint64_t, Verdict> done;
        for (const auto& frame : frames) {
            const auto named = unacked_.find(frame.tag);
            REQUIRE((named != unacked_.end()));
            const auto end = std::next(named);
            for (auto tag = frame.multiple ? unacked_.begin() : named; tag != end; tag = unacked_.erase(tag)) {
                done[tag->first] = frame.verdict;
            }
        }
        REQUIRE((done == std::exchange(decided_, {})));
        REQUIRE(ledger_.undecided() == unacked_.size());
        for (std::size_t queue = 0; queue < queues_; ++queue) {
            REQUIRE(static_cast<long>(ledger_.at_broker(queue)) ==
                    std::ranges::count_if(unacked_, [queue](const auto& entry) { return entry.second == queue; }));
        }
    }

    /// Tags start again, and what was decided but not sent must not settle their new owners.
    void reconnect() {
        ledger_.clear();
        last_tag_ = 0;
        unacked_.clear();
        undecided_.clear();
        decided_.clear();
    }

    Random* random_;
    std::size_t queues_;
    AckLedger ledger_{queues_};
    std::vector<std::uint64_t> undecided_;
    std::map<std::uint64_t, Verdict> decided_;
    // The broker's.
    std::uint64_t last_tag_ = 0;
    std::map<std::uint64_t, std::size_t> unacked_;
};

} // namespace

TEST_CASE("in any order of sends, timeouts, resends, returns, nacks, confirms and reconnects, each send is told the "
          "truth, once") {
    Random random;
    for (int round = 0; round < 300; ++round) {
        PublishModel model{random};
        for (int step = 0; step < 300; ++step) {
            model.step();
        }
        model.finish();
    }
}

TEST_CASE("in any order of verdicts and reconnects, the broker does to each delivery what the program decided") {
    Random random;
    for (int round = 0; round < 200; ++round) {
        ConsumeModel model{random};
        for (int step = 0; step < 300; ++step) {
            model.step();
        }
    }
}

TEST_CASE("returns of equal messages go to different publishes, oldest first") {
    ConfirmWindow<char> window;
    const auto key_of = [](char id) { return ReturnKey::of({&id, 1}, "", "", "", {}); };
    for (const char id : {'a', 'b', 'a'}) {
        window.push(id);
    }
    CHECK(window.note_return(key_of('a'), key_of));
    CHECK(window.note_return(key_of('a'), key_of));
    CHECK_FALSE(window.note_return(key_of('a'), key_of));
    std::vector<char> stored;
    std::vector<char> returned;
    window.ack(3, true, stored, returned);
    CHECK(stored == std::vector{'b'});
    CHECK(returned == std::vector{'a', 'a'});
}
