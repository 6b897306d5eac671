#include "engine/segment.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <string>
#include <system_error>

namespace collgpu::engine {
namespace {

constexpr size_t kDividedBytes = 64 << 10;
constexpr size_t kPartAlignment = 64;

[[noreturn]] void reject() {
  throw std::runtime_error("a peer's shared memory has an unexpected size or owner");
}

[[noreturn]] void fail(int error, const std::string& function) {
  throw std::system_error(error, std::generic_category(), function + " failed");
}

} // namespace

Segment::Segment(int id, size_t bytes) : id_(id), bytes_(bytes) {
  void* data = shmat(id, nullptr, 0);
  if (reinterpret_cast<intptr_t>(data) == -1) {
    fail(errno, "shmat");
  }
  data_.reset(data);
  madvise(data, bytes, MADV_DONTFORK); // A child would keep it alive after the job.
}

Segment Segment::create(size_t bytes) {
  const int id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | S_IRUSR | S_IWUSR);
  if (id == -1) {
    fail(errno, "shmget of " + std::to_string(bytes) + " bytes");
  }
  // Linux lets others attach to a segment that is marked for removal.
  const auto mark = [](const int* marked) { shmctl(*marked, IPC_RMID, nullptr); };
  const std::unique_ptr<const int, decltype(mark)> mark_on_return(&id, mark);
  return {id, bytes};
}

Segment Segment::attach(int id, size_t bytes) {
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) == -1) {
    fail(errno, "shmctl");
  }
  if (status.shm_segsz != bytes || status.shm_perm.cuid != geteuid() ||
      (status.shm_perm.mode & (S_IRWXG | S_IRWXO)) != 0) {
    reject();
  }
  return {id, bytes};
}

bool Segment::exists(int id) {
  shmid_ds status{};
  return shmctl(id, IPC_STAT, &status) == 0 || (errno != EINVAL && errno != EIDRM);
}

void Segment::Detach::operator()(void* data) const { shmdt(data); }

Part Part::attach(Place place, size_t bytes) {
  const size_t whole = std::max(bytes, kDividedBytes);
  if (place.offset > whole - bytes || place.offset % kPartAlignment != 0) {
    reject();
  }
  return {Segment::attach(place.id, whole), place};
}

Part Segments::create_part(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes > undivided_bytes_) {
    divided_ = Segment::create(std::max(bytes, kDividedBytes));
    undivided_bytes_ = divided_->bytes();
  }
  undivided_bytes_ = (undivided_bytes_ - bytes) / kPartAlignment * kPartAlignment;
  return Part::attach({divided_->id(), static_cast<uint32_t>(undivided_bytes_)}, bytes);
}

const Segment& Segments::create(size_t bytes) {
  Segment segment = Segment::create(bytes);
  const std::scoped_lock lock(mutex_);
  return attached_.emplace(segment.id(), std::move(segment)).first->second;
}

const Segment& Segments::attach(int id, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  auto known = attached_.find(id);
  if (known == attached_.end()) {
    known = attached_.emplace(id, Segment::attach(id, bytes)).first;
  }
  if (known->second.bytes() != bytes) {
    reject();
  }
  return known->second;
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
