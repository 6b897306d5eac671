#include "engine/export_table.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace collgpu::engine {

// std::atomic's wait and notify do not work between processes.

void ExportTable::ring() {
  ++bell;
  syscall(SYS_futex, &bell, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void ExportTable::sleep(uint32_t seen) {
  while (bell == seen) {
    syscall(SYS_futex, &bell, FUTEX_WAIT, seen, nullptr, nullptr, 0);
  }
}

} // namespace collgpu::engine
