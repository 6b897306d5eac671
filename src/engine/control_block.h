// Where a communicator's ranks on one node meet on the CPU.
#pragma once

#include "engine/segment.h"
#include "engine/wait.h"
#include "hier/plan.h"

#include <array>
#include <atomic>
#include <cstring>
#include <utility>

namespace collgpu::engine {

/// Each rank writes only its own slot. All counters are 64 bits wide and only grow.
class ControlBlock {
public:
  static size_t bytes_for(int ranks) { return sizeof(Shared) + ranks * sizeof(Slot); }

  struct Member {
    int rank;        ///< In the communicator.
    int presence_id; ///< See Process::presence_id.
  };

  ControlBlock(Part memory, int me, std::vector<Member> members)
      : memory_(std::move(memory)), shared_(memory_.data<Shared>()),
        slots_(reinterpret_cast<Slot*>(shared_ + 1)), me_(me),
        ranks_(static_cast<int>(members.size())), members_(std::move(members)) {}
  ~ControlBlock() { leave(); }
  ControlBlock(const ControlBlock&) = delete;
  ControlBlock& operator=(const ControlBlock&) = delete;

  [[nodiscard]] int me() const { return me_; }
  [[nodiscard]] int ranks() const { return ranks_; }

  /// Whether a peer gets all of a T from the cache line that it polls.
  template <class T> static constexpr bool fits_one_line() {
    return offsetof(Mailbox, letter) + sizeof(T) <= kCacheLine;
  }

  /// An allgather, and so a barrier.
  template <class T> void exchange(const T& mine, std::vector<T>& all, const Waiter& waiter) {
    static_assert(sizeof(T) <= sizeof(Mailbox::letter) && std::is_trivially_copyable_v<T>);
    all.resize(ranks_);
    exchange_bytes(&mine, sizeof mine, all.data(), sizeof mine, waiter);
  }

  /// An exchange of any number of values. Gives the ranks' rows one after another.
  template <class T>
  std::vector<T> exchange_rows(const std::vector<T>& mine, const Waiter& waiter) {
    constexpr size_t kAtOnce = sizeof(Mailbox::letter) / sizeof(T);
    std::vector<T> matrix(mine.size() * ranks_);
    for (size_t first = 0; first < mine.size(); first += kAtOnce) {
      exchange_bytes(&mine[first], std::min(kAtOnce, mine.size() - first) * sizeof(T),
                     &matrix[first], mine.size() * sizeof(T), waiter);
    }
    return matrix;
  }

  /// The lowest local rank that says no, or -1.
  int first_objector(bool agrees, const Waiter& waiter);

  /// Like first_objector, but only `voters` are heard and waited for. At most one to an exchange.
  int first_objector_of(std::span<const int> voters, bool agrees, const Waiter& waiter);

  /// Signals of a call count from this. Every rank reserves the same for the same plan.
  uint64_t reserve_signals(uint64_t rounds) {
    return std::exchange(signals_, signals_ + rounds * hier::kPhases);
  }
  void signal(int channel, uint64_t value) {
    slots_[me_].signals[channel].store(value, std::memory_order_release);
  }
  [[nodiscard]] bool has_signalled(int rank, int channel, uint64_t value) const {
    return slots_[rank].signals[channel].load(std::memory_order_acquire) >= value;
  }

  /// Declares that this rank has stopped touching its peers' memory for the call, and gives the
  /// call's number.
  uint64_t finish_call() {
    slots_[me_].finished.store(exchanges_, std::memory_order_release);
    return exchanges_;
  }
  [[nodiscard]] bool has_finished(int rank, uint64_t call) const {
    return slots_[rank].finished.load(std::memory_order_acquire) >= call;
  }
  [[nodiscard]] bool all_finished(uint64_t call) const;

  /// Failure is final for the communicator.
  void declare_failure() { shared_->failed.store(true); }
  [[nodiscard]] bool has_failed() const { return shared_->failed.load(std::memory_order_relaxed); }
  /// After an exchange. If this is false, a rank that fails later waits for this one to stop.
  [[nodiscard]] bool failed_before_arrival() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return has_failed();
  }
  /// Declares that this rank has stopped touching its peers' memory for good.
  void leave() { slots_[me_].left.store(true); }
  /// Whether every rank has finished the last call that it entered, has left, or is dead.
  [[nodiscard]] bool is_quiet() const;
  /// Throws if a rank has died. It looks only now and then, and any thread may call it.
  void check_presence();

private:
  static constexpr size_t kCacheLine = 64;

  struct alignas(kCacheLine) Shared {
    std::atomic<bool> failed;
  };
  struct alignas(kCacheLine) Mailbox {
    std::atomic<uint64_t> exchange;
    /// A check-in shares the counter's cache line. The rest is for the blocks of eight ranks.
    std::array<std::byte, 5 * kCacheLine - sizeof(uint64_t)> letter;
  };
  struct Slot {
    std::array<Mailbox, 2> mailboxes;
    alignas(kCacheLine) std::atomic<uint64_t> vote; ///< Twice the exchange, plus one for yes.
    std::atomic<uint64_t> finished;
    std::atomic<bool> left;
    alignas(kCacheLine) std::array<std::atomic<uint64_t>, hier::kMaxHostChannels> signals;
  };

  void exchange_bytes(const void* mine, size_t bytes, void* all, size_t pitch,
                      const Waiter& waiter);
  [[nodiscard]] bool is_present(int rank) const {
    return Segment::exists(members_[rank].presence_id);
  }

  Part memory_;
  Shared* shared_;
  Slot* slots_;
  int me_;
  int ranks_;
  uint64_t exchanges_ = 0;
  uint64_t signals_ = 0;
  std::vector<Member> members_;
  Interval presence_checks_{kCheckPeriod};
};

} // namespace collgpu::engine
