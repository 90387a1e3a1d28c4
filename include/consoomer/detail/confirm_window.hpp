#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

namespace consoomer::detail {

/// The publishes of one channel that await a confirm, numbered from 1 as the broker numbers them.
/// Confirms may come in any order; what leaves the window is appended to `out`, oldest first.
template <class Item>
class ConfirmWindow {
public:
    void push(Item item) {
        slots_.push_back({++last_number_, std::move(item)});
        ++open_;
    }

    /// For an ack or nack. Numbers that have left already are passed over.
    void settle(std::uint64_t number, bool multiple, std::vector<Item>& out) {
        for (auto slot = multiple ? slots_.begin() : first_from(number); slot != slots_.end() && slot->number <= number;
             ++slot) {
            release(*slot, out);
        }
        tidy();
    }

    /// Gives up on the items for which `leaves` is true.
    template <class Predicate>
    void remove_if(Predicate leaves, std::vector<Item>& out) {
        for (Slot& slot : slots_) {
            if (slot.item && leaves(*slot.item)) {
                release(slot, out);
            }
        }
        tidy();
    }

    /// For a lost channel: everything leaves, and the numbers start again.
    void reset(std::vector<Item>& out) {
        settle(last_number_, true, out);
        last_number_ = 0;
        last_returned_ = 0;
    }

    /// The item that a returned message belongs to, or null. A return has no number, but returns come in publish
    /// order, each before its own ack, so it is the first match after the previous one.
    template <class Predicate>
    Item* find_returned(Predicate matches) {
        for (auto slot = first_from(last_returned_ + 1); slot != slots_.end(); ++slot) {
            if (slot->item && matches(*slot->item)) {
                last_returned_ = slot->number;
                return &*slot->item;
            }
        }
        return nullptr;
    }

    [[nodiscard]] std::size_t size() const noexcept { return open_; }
    [[nodiscard]] bool empty() const noexcept { return open_ == 0; }

private:
    struct Slot {
        std::uint64_t number;
        std::optional<Item> item;
    };

    auto first_from(std::uint64_t number) {
        return std::partition_point(slots_.begin(), slots_.end(),
                                    [number](const Slot& slot) { return slot.number < number; });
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
        while (!slots_.empty() && !slots_.front().item) {
            slots_.pop_front();
        }
        if (slots_.size() > (2 * open_) + 64) {
            std::erase_if(slots_, [](const Slot& slot) { return !slot.item; });
        }
    }

    std::deque<Slot> slots_;
    std::size_t open_ = 0;
    std::uint64_t last_number_ = 0;
    std::uint64_t last_returned_ = 0;
};

} // namespace consoomer::detail
