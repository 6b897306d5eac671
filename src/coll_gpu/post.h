// Rare messages between the job's processes, which arrive whatever MPI call their receiver is in.
#pragma once

#include "coll_gpu/stock.h"

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <mutex>

namespace collgpu::component {

struct Letter {
  enum class Kind : uint32_t { notice, question, answer } kind;

  // A question about a communicator, and its answer. See Hotline::ask.
  uint32_t context = 0;
  uint32_t form = 0;
  int error = 0;
  uint64_t inquiry = 0;
  uint64_t calls = 0;

  // A notice. These need not end in a zero.
  std::array<char, 32> topic{};
  std::array<char, 64> host{};
  std::array<char, 400> detail{};
};

/// It goes through Open MPI, so it works before our own network does and after that has failed.
/// Ranks are those of MPI_COMM_WORLD.
class Post {
public:
  /// False to be given the letter again later.
  using Reader = std::function<bool(int from, const Letter&)>;

  explicit Post(Reader read) : read_(std::move(read)) {}

  /// Any thread may call it. The letter leaves with the next round.
  void send(int to, const Letter& letter);
  /// Within MPI: sends and delivers what it can, unless a round is under way.
  void make_round();
  /// Gives up the letters that are under way.
  void close();
  /// Whether all the notices have reached their receivers.
  [[nodiscard]] bool is_flushed() const { return notices_under_way_ == 0; }

private:
  struct Envelope {
    int peer;
    Letter letter;
    StockRequest request = nullptr;
  };

  void deliver();
  void dispatch();

  Reader read_;
  std::mutex mutex_;
  std::list<Envelope> unsent_;
  std::atomic<int> notices_under_way_ = 0;

  // Whoever sets `on_round_` owns the rest.
  std::atomic<bool> on_round_ = false;
  std::list<Envelope> incoming_;
  std::list<Envelope> outgoing_;
};

} // namespace collgpu::component
