#include "engine/fiber.h"

#include <cstdint>

namespace collgpu::engine {
namespace {

/// As much as a thread has, since CUDA, UCX and hwloc run here.
constexpr size_t kStackBytes = 8 << 20;

} // namespace

Fiber::Fiber() : stack_(kStackBytes) {
  mprotect(stack_.data(), Pages::kPageBytes, PROT_NONE); // An overflow must fault.
  getcontext(&own_);
  own_.uc_stack = {.ss_sp = stack_.data(), .ss_flags = 0, .ss_size = kStackBytes};
  const auto self = reinterpret_cast<uintptr_t>(this); // makecontext passes only ints.
  makecontext(&own_, reinterpret_cast<void (*)()>(serve), 2, static_cast<unsigned>(self >> 32),
              static_cast<unsigned>(self));
}

void Fiber::serve(unsigned self_high, unsigned self_low) noexcept {
  Fiber& self = *reinterpret_cast<Fiber*>(uintptr_t{self_high} << 32 | self_low);
  for (;;) {
    self.work_();
    self.work_ = nullptr;
    self.suspend();
  }
}

bool Fiber::resume() {
  swapcontext(&resumer_, &own_);
  return !work_;
}

void Fiber::suspend() { swapcontext(&own_, &resumer_); }

} // namespace collgpu::engine
