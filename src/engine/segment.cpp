#include "engine/segment.h"

#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <string>
#include <system_error>

namespace collgpu::engine {
namespace {

[[noreturn]] void fail(int error, const std::string& function) {
  throw std::system_error(error, std::generic_category(), function + " failed");
}

} // namespace

Segment::Segment(int id) : id_(id) {
  void* data = shmat(id, nullptr, 0);
  if (reinterpret_cast<intptr_t>(data) == -1) {
    fail(errno, "shmat");
  }
  data_.reset(data);
}

Segment Segment::create(size_t bytes) {
  const int id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | S_IRUSR | S_IWUSR);
  if (id == -1) {
    fail(errno, "shmget of " + std::to_string(bytes) + " bytes");
  }
  // Linux lets others attach to a segment that is marked for removal.
  const auto mark = [](const int* marked) { shmctl(*marked, IPC_RMID, nullptr); };
  const std::unique_ptr<const int, decltype(mark)> mark_on_return(&id, mark);
  return Segment(id);
}

Segment Segment::attach(int id, size_t bytes) {
  Segment segment(id);
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) == -1) {
    fail(errno, "shmctl");
  }
  if (status.shm_segsz != bytes) {
    throw std::runtime_error("a peer's shared memory has an unexpected size");
  }
  return segment;
}

void Segment::Detach::operator()(void* data) const { shmdt(data); }

const Segment& Segments::create(size_t bytes) {
  Segment segment = Segment::create(bytes);
  const std::scoped_lock lock(mutex_);
  return attached_.emplace(segment.id(), std::move(segment)).first->second;
}

const Segment& Segments::attach(int id, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto known = attached_.find(id);
  return (known != attached_.end() ? known
                                   : attached_.emplace(id, Segment::attach(id, bytes)).first)
      ->second;
}

uint64_t node_key() {
  utsname names{};
  uname(&names);
  struct stat ipc_namespace {};
  stat("/proc/self/ns/ipc", &ipc_namespace);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return std::hash<std::string>{}(names.nodename + (" " + boot) +
                                  std::to_string(ipc_namespace.st_ino));
}

uint64_t process_key() {
  static const uint64_t key = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  return key;
}

} // namespace collgpu::engine
