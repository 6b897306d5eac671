#include "engine/fiber.h"

#include <cstdint>

namespace collgpu::engine {
namespace {

/// As much as a thread has, since CUDA, UCX and hwloc run here.
constexpr size_t kStackBytes = 8 << 20;

} // namespace

Fiber::Fiber() : stack_(kStackBytes) {
  mprotect(stack_.data(), Pages::kPageBytes, PROT_NONE); // An overflow must fault.
  getcontext(&own_.context);
  own_.context.uc_stack = {.ss_sp = stack_.data(), .ss_flags = 0, .ss_size = kStackBytes};
  const auto self = reinterpret_cast<uintptr_t>(this); // makecontext passes only ints.
  makecontext(&own_.context, reinterpret_cast<void (*)()>(serve), 2,
              static_cast<unsigned>(self >> 32), static_cast<unsigned>(self));
}

// Sanitizers cannot follow a jump, and Clang has none for Arm.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
    (defined(__clang__) && !defined(__x86_64__))
void Fiber::switch_stacks(Bookmark& from, Bookmark& to) { swapcontext(&from.context, &to.context); }
#else
namespace {

/// It must not be in the function that sets the jump.
[[gnu::noinline]] void jump_to(void** jump) { __builtin_longjmp(jump, 1); }

} // namespace

// swapcontext makes a system call for the signal mask, which would double the cost of a request.
// The C library's longjmp will not do either: fortified, it refuses to change stacks.
void Fiber::switch_stacks(Bookmark& from, Bookmark& to) {
  from.has_jump = true;
  if (__builtin_setjmp(from.jump.data()) == 0) {
    if (!to.has_jump) {
      setcontext(&to.context);
    }
    jump_to(to.jump.data());
  }
}
#endif

void Fiber::serve(unsigned self_high, unsigned self_low) noexcept {
  Fiber& self = *reinterpret_cast<Fiber*>(uintptr_t{self_high} << 32 | self_low);
  for (;;) {
    self.work_();
    self.work_ = nullptr;
    self.suspend();
  }
}

bool Fiber::resume() {
  switch_stacks(resumer_, own_);
  return !work_;
}

void Fiber::suspend() { switch_stacks(own_, resumer_); }

} // namespace collgpu::engine
