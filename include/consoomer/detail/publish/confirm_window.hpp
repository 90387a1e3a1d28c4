#pragma once

#include <consoomer/detail/publish/return_key.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace consoomer::detail {

/// The publishes of one channel that await a confirm, numbered from 1 as the broker numbers them.
/// Confirms may come in any order; what leaves the window is appended to a list, oldest first.
///
/// A publish that is abandoned keeps its place until the broker answers it. Otherwise its late return would be taken
/// for that of its resend, and the returns of the publishes between the two would be passed over.
template <class Item>
class ConfirmWindow {
public:
    void push(Item item) {
        slots_.push_back({.number = ++last_number_, .item = std::move(item)});
        ++open_;
    }

    /// What the broker had returned goes to `returned`, and the rest to `stored`. Numbers that have left already are
    /// passed over.
    void ack(std::uint64_t number, bool multiple, std::vector<Item>& stored, std::vector<Item>& returned) {
        settle(number, multiple, [&](Slot& slot) {
            if (slot.twin != 0 && !slot.doubted) {
                if (const auto twin = first_from(slot.twin); twin != slots_.end() && twin->number == slot.twin) {
                    twin->doubted = false;
                }
            }
            release(slot, slot.returned || slot.doubted ? returned : stored);
        });
    }

    void nack(std::uint64_t number, bool multiple, std::vector<Item>& out) {
        settle(number, multiple, [&](Slot& slot) { release(slot, out); });
    }

    /// Gives up on the items for which `leaves` is true.
    template <class Predicate, class KeyOf>
    void abandon_if(Predicate leaves, KeyOf key_of, std::vector<Item>& out) {
        for (Slot& slot : slots_) {
            if (slot.item && leaves(*slot.item)) {
                slot.abandoned = std::make_unique<ReturnKey>(key_of(*slot.item));
                ++abandoned_;
                release(slot, out);
            }
        }
    }

    /// For a lost channel: everything leaves, and the numbers start again.
    void reset(std::vector<Item>& out) {
        nack(last_number_, true, out);
        last_number_ = 0;
        last_returned_ = 0;
    }

    /// Notes a returned message; false if it is of no publish. A return has no number, but returns come in publish
    /// order, each before its own ack, so it is the first match after the previous one.
    template <class KeyOf>
    bool note_return(const ReturnKey& echo, KeyOf key_of) {
        for (const bool compare_headers : {true, false}) { // a plugin may have changed a header
            const auto matches = [&](const Slot& slot) {
                return slot.is_live() &&
                       (slot.item ? key_of(*slot.item) : *slot.abandoned).matches(echo, compare_headers);
            };
            const auto slot = std::find_if(first_from(last_returned_ + 1), slots_.end(), matches);
            if (slot == slots_.end()) {
                continue;
            }
            last_returned_ = slot->number;
            slot->returned = true;
            // It may be the resend's. If it is not, the abandoned one is acked first.
            if (const auto twin = slot->abandoned ? std::find_if(slot + 1, slots_.end(), matches) : slots_.end();
                twin != slots_.end()) {
                slot->twin = twin->number;
                twin->doubted = true;
            }
            return true;
        }
        return false;
    }

    [[nodiscard]] std::size_t size() const noexcept { return open_; }
    [[nodiscard]] bool empty() const noexcept { return open_ == 0; }
    /// The abandoned publishes that the broker has yet to answer.
    [[nodiscard]] std::size_t abandoned() const noexcept { return abandoned_; }

private:
    struct Slot {
        std::uint64_t number = 0;
        std::optional<Item> item{};
        std::unique_ptr<ReturnKey> abandoned{};
        bool returned = false;
        /// A return that an earlier publish of the same message was given may be its own.
        bool doubted = false;
        /// The number of the one that it has put in doubt.
        std::uint64_t twin = 0;

        [[nodiscard]] bool is_live() const noexcept { return item || abandoned; }
    };

    auto first_from(std::uint64_t number) {
        return std::partition_point(slots_.begin(), slots_.end(),
                                    [number](const Slot& slot) { return slot.number < number; });
    }

    template <class Release>
    void settle(std::uint64_t number, bool multiple, Release release_one) {
        for (auto slot = multiple ? slots_.begin() : first_from(number); slot != slots_.end() && slot->number <= number;
             ++slot) {
            if (slot->is_live()) {
                release_one(*slot);
                abandoned_ -= std::exchange(slot->abandoned, nullptr) ? 1U : 0U;
            }
        }
        tidy();
    }

    void release(Slot& slot, std::vector<Item>& out) {
        if (slot.item) {
            out.push_back(std::move(*slot.item));
            slot.item.reset();
            --open_;
        }
    }

    /// Keeps the size in proportion to what is open, even behind a publish that is never confirmed.
    void tidy() {
        while (!slots_.empty() && !slots_.front().is_live()) {
            slots_.pop_front();
        }
        if (slots_.size() > (2 * (open_ + abandoned_)) + 64) {
            std::erase_if(slots_, [](const Slot& slot) { return !slot.is_live(); });
        }
    }

    std::deque<Slot> slots_;
    std::size_t open_ = 0;
    std::size_t abandoned_ = 0;
    std::uint64_t last_number_ = 0;
    std::uint64_t last_returned_ = 0;
};

} // namespace consoomer::detail
