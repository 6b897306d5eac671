#include "coll_gpu/hotline.h"

#include <unistd.h>

#include <cstring>

namespace collgpu::component {
namespace {

template <size_t Size> std::string text_of(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

} // namespace

// Looking for letters takes time in proportion to the job's ranks, and disturbs a timed program.
Hotline::Hotline(int ranks)
    : rounds_(std::chrono::milliseconds(20 + ranks / 16)),
      post_([this](int from, const Letter& letter) { return read(from, letter); }) {}

void Hotline::enrol(MPI_Comm comm) {
  const std::scoped_lock lock(mutex_);
  standings_.try_emplace(comm);
}

void Hotline::forget(MPI_Comm comm) {
  const std::scoped_lock lock(mutex_);
  standings_.erase(comm);
}

Standing& Hotline::standing_of(MPI_Comm comm) {
  const std::scoped_lock lock(mutex_);
  return standings_.at(comm);
}

int Hotline::error_of(MPI_Comm comm) {
  if (!any_error_) {
    return MPI_SUCCESS;
  }
  const std::scoped_lock lock(mutex_);
  const auto entry = standings_.find(comm);
  return entry != standings_.end() ? entry->second.error.load() : MPI_SUCCESS;
}

void Hotline::take_on(MPI_Comm comm, Standing& standing, int error) {
  if (error == MPI_SUCCESS) {
    return;
  }
  any_error_ = true;
  if (int none = MPI_SUCCESS; standing.error.compare_exchange_strong(none, error)) {
    collgpu_retain(comm);
  }
}

std::shared_ptr<const Inquiry> Hotline::ask(MPI_Comm comm, Question question) {
  const collgpu_place me = collgpu_place_in(comm);
  std::vector<int> members(me.size + me.remote_size);
  collgpu_list_members(comm, members.data());
  const auto inquiry = std::make_shared<Inquiry>();
  inquiry->answers = std::vector<std::atomic<Inquiry::Answer>>(members.size());
  inquiry->answers[me.rank] = Inquiry::Answer::entered;
  for (size_t place = 0; place < members.size(); ++place) {
    if (static_cast<int>(place) == me.rank) {
      continue;
    }
    if (members[place] == MPI_UNDEFINED || !is_connected_) {
      inquiry->reaches_all = false;
    } else {
      inquiry->places.emplace(members[place], place);
    }
  }
  inquiry->unanswered = inquiry->places.size();

  const std::scoped_lock lock(mutex_);
  std::erase_if(inquiries_, [](const auto& entry) { return entry.second.expired(); });
  inquiries_.emplace(++last_inquiry_, inquiry);
  for (const auto& [member, place] : inquiry->places) {
    post_.send(member, {Letter::Kind::question, collgpu_context_of(comm), question.form,
                        question.error, last_inquiry_, question.call});
  }
  return inquiry;
}

void Hotline::notice(const char* topic, const std::string& cause) {
  Letter letter{Letter::Kind::notice};
  std::string_view(topic).copy(letter.topic.data(), letter.topic.size());
  gethostname(letter.host.data(), letter.host.size());
  cause.copy(letter.detail.data(), letter.detail.size());
  if (collgpu_world_rank() == 0 || !is_connected_) {
    const std::scoped_lock lock(mutex_);
    show(letter);
  } else {
    post_.send(0, letter);
  }
}

bool Hotline::attend() {
  // Even the clock is too slow to read in every round of progress. A count may be lost to a race.
  constexpr unsigned kChancesPerLook = 16;
  const unsigned chances = chances_.load(std::memory_order_relaxed) + 1;
  chances_.store(chances, std::memory_order_relaxed);
  const bool is_due = chances % kChancesPerLook == 0 && rounds_.is_due();
  if (is_due) {
    post_.make_round();
  }
  return is_due;
}

void Hotline::flush() {
  const engine::Deadline deadline(std::chrono::seconds(2));
  do {
    post_.make_round();
  } while (!post_.is_flushed() && !deadline.passed());
}

bool Hotline::read(int from, const Letter& letter) {
  const std::scoped_lock lock(mutex_);
  if (letter.kind == Letter::Kind::question) {
    return letter.form > collgpu_persistent || answer(from, letter);
  }
  if (letter.kind == Letter::Kind::notice) {
    show(letter);
  } else if (const auto inquiry = inquiries_[letter.inquiry].lock();
             inquiry && inquiry->places.contains(from)) {
    inquiry->answers[inquiry->places[from]] =
        letter.calls != 0 ? Inquiry::Answer::entered : Inquiry::Answer::not_yet;
    --inquiry->unanswered;
  }
  return true;
}

// The asker still has the communicator, so another that has its context here cannot contain the
// asker.
bool Hotline::answer(int from, const Letter& question) {
  const auto entry = std::find_if(standings_.begin(), standings_.end(), [&](const auto& candidate) {
    return collgpu_context_of(candidate.first) == question.context;
  });
  if (entry == standings_.end() && collgpu_context_is_taken(question.context)) {
    return false; // It is still being made.
  }
  Letter reply = question;
  reply.kind = Letter::Kind::answer;
  if (entry != standings_.end() && collgpu_has_member(entry->first, from)) {
    Standing& standing = entry->second;
    take_on(entry->first, standing, question.error);
    std::atomic<uint64_t>& asked_about = standing.call_asked_about[question.form];
    asked_about = std::max(asked_about.load(), question.calls);
    reply.calls = standing.calls_entered[question.form] >= question.calls ? question.calls : 0;
  } else {
    reply.calls = 0;
  }
  post_.send(from, reply);
  return true;
}

void Hotline::show(const Letter& notice) {
  if (const std::string topic = text_of(notice.topic); shown_.insert(topic).second) {
    collgpu_show_help(topic.c_str(), text_of(notice.host).c_str(), text_of(notice.detail).c_str());
  }
}

} // namespace collgpu::component
