// Lets System V shared memory fail.
#include "tests/emulator/failures.h"

#include <dlfcn.h>
#include <sys/shm.h>

#include <cerrno>
#include <cstdint>

namespace {

template <class Result, class... Arguments>
Result call_or_fail(const char* function, Result failure, Arguments... arguments) {
  if (emulator::should_fail(function)) {
    errno = ENOMEM;
    return failure;
  }
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, function))(arguments...);
}

} // namespace

int shmget(key_t key, size_t size, int flags) noexcept {
  return call_or_fail(__func__, -1, key, size, flags);
}

void* shmat(int id, const void* address, int flags) noexcept {
  return call_or_fail(__func__, reinterpret_cast<void*>(intptr_t{-1}), id, address, flags);
}

// Removing a segment of one's own cannot fail.
int shmctl(int id, int command, shmid_ds* status) noexcept {
  static auto* const real = reinterpret_cast<decltype(&shmctl)>(dlsym(RTLD_NEXT, __func__));
  return command == IPC_RMID ? real(id, command, status)
                             : call_or_fail(__func__, -1, id, command, status);
}
