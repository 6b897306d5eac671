#include "engine/control_block.h"

#include <algorithm>

namespace collgpu::engine {

// No rank can be two exchanges ahead of another, so two mailboxes are enough.
void ControlBlock::exchange_bytes(const void* mine, size_t bytes, void* all, size_t pitch,
                                  const Waiter& waiter) {
  const size_t box = ++exchanges_ % 2;
  std::memcpy(slots_[me_].mailboxes[box].letter.data(), mine, bytes);
  slots_[me_].mailboxes[box].exchange.store(exchanges_, std::memory_order_release);
  // Reading all the mailboxes in every poll overlaps their cache misses.
  waiter.shortly_until("the other ranks of the node to arrive", [&] {
    bool arrived = true;
    for (int rank = 0; rank < ranks_; ++rank) {
      arrived &= slots_[rank].mailboxes[box].exchange.load(std::memory_order_acquire) == exchanges_;
    }
    return arrived;
  });
  for (int rank = 0; rank < ranks_; ++rank) {
    std::memcpy(static_cast<std::byte*>(all) + rank * pitch,
                slots_[rank].mailboxes[box].letter.data(), bytes);
  }
}

int ControlBlock::first_objector(bool agrees, const Waiter& waiter) {
  std::vector<char> answers;
  exchange(static_cast<char>(agrees), answers, waiter);
  const auto objector = std::find(answers.begin(), answers.end(), 0);
  return objector == answers.end() ? -1 : static_cast<int>(objector - answers.begin());
}

int ControlBlock::first_objector_of(std::span<const int> voters, bool agrees,
                                    const Waiter& waiter) {
  slots_[me_].vote.store(2 * exchanges_ + (agrees ? 1 : 0), std::memory_order_release);
  for (const int voter : voters) {
    uint64_t vote = 0;
    waiter.shortly_until("another rank of the node to map memory", [&] {
      vote = slots_[voter].vote.load(std::memory_order_acquire);
      return vote / 2 == exchanges_;
    });
    if (vote % 2 == 0) {
      return voter;
    }
  }
  return -1;
}

bool ControlBlock::all_finished(uint64_t call) const {
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!has_finished(rank, call)) {
      return false;
    }
  }
  return true;
}

bool ControlBlock::is_quiet() const {
  for (int rank = 0; rank < ranks_; ++rank) {
    const Slot& slot = slots_[rank];
    const uint64_t entered =
        std::max(slot.mailboxes[0].exchange.load(), slot.mailboxes[1].exchange.load());
    if (!has_finished(rank, entered) && !slot.left && is_present(rank)) {
      return false;
    }
  }
  return true;
}

void ControlBlock::check_presence() {
  if (!presence_checks_.is_due()) {
    return;
  }
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!is_present(rank) && !slots_[rank].left) {
      throw std::runtime_error("rank " + std::to_string(members_[rank].rank) + " has died");
    }
  }
}

} // namespace collgpu::engine
