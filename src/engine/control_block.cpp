#include "engine/control_block.h"

#include <algorithm>

namespace collgpu::engine {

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
    waiter.until("another rank of the node to map memory", [&] {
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
    const bool entered = slots_[rank].mailboxes[exchanges_ % 2].exchange.load() >= exchanges_;
    if (entered && !has_finished(rank, exchanges_) && !slots_[rank].left) {
      return false;
    }
  }
  return true;
}

} // namespace collgpu::engine
