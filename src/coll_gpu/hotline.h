// What ranks tell and ask each other outside the order of their collectives.
#pragma once

#include "coll_gpu/post.h"
#include "engine/deadline.h"

#include <map>
#include <set>

namespace collgpu::component {

/// What a rank knows of a communicator, and tells those that ask.
struct Standing {
  std::atomic<int> error = MPI_SUCCESS; ///< Of all calls from now on. See Alarm.
  // By form, and only with a watchdog.
  std::array<std::atomic<uint64_t>, 3> calls_entered{};
  std::array<std::atomic<uint64_t>, 3> call_asked_about{}; ///< By another rank.
};

struct Question {
  int error = MPI_SUCCESS; ///< For those asked to take on.
  collgpu_form form = collgpu_blocking;
  uint64_t call = 0; ///< Have they entered it?
};

/// A question on its way round a communicator.
struct Inquiry {
  enum class Answer : char { none, not_yet, entered };

  std::vector<std::atomic<Answer>> answers; ///< In the order of collgpu_list_members.
  std::map<int, size_t> places;             ///< By world rank.
  std::atomic<size_t> unanswered = 0;
  bool reaches_all = true; ///< See collgpu_list_members.
};

/// A process has one from MPI_Init on, since a rank with only host buffers must listen too.
class Hotline {
public:
  explicit Hotline(int ranks);

  void enrol(MPI_Comm comm);
  void forget(MPI_Comm comm);
  Standing& standing_of(MPI_Comm comm);
  /// The communicator may have been freed.
  int error_of(MPI_Comm comm);
  /// Within MPI. The communicator is then kept for good, so that its context is never reused.
  void take_on(MPI_Comm comm, Standing& standing, int error);

  /// Within MPI. A rank answers from within any MPI call, for as long as the result is held.
  std::shared_ptr<const Inquiry> ask(MPI_Comm comm, Question question);
  /// Any thread may call it. World rank 0 shows the job's first notice of each topic.
  void notice(const char* topic, const std::string& cause);

  /// Within MPI. It does the work only now and then, and says whether it did.
  bool attend();
  /// Within MPI: gives notices a moment to arrive before the job ends.
  void flush();
  /// Letters travel only while there is an MPI_COMM_WORLD, which a program of MPI sessions lacks.
  void pick_up() { is_connected_ = true; }
  void hang_up() {
    is_connected_ = false;
    post_.close();
  }

private:
  bool read(int from, const Letter& letter);
  bool answer(int from, const Letter& question);
  void show(const Letter& notice);

  std::atomic<bool> is_connected_ = false;
  std::atomic<bool> any_error_ = false;
  std::atomic<unsigned> chances_ = 0;
  engine::Interval rounds_;
  Post post_;
  std::mutex mutex_;
  std::map<MPI_Comm, Standing> standings_;
  std::map<uint64_t, std::weak_ptr<Inquiry>> inquiries_;
  uint64_t last_inquiry_ = 0;
  std::set<std::string> shown_;
};

} // namespace collgpu::component
