// Runs a function on a stack of its own, so that it can stop half way and go on later.
#pragma once

#include "engine/pages.h"

#include <ucontext.h>

#include <array>
#include <functional>

namespace collgpu::engine {

/// Any thread may resume a fiber. So while it is suspended, its function must hold no lock, have no
/// CUDA context pushed or floating-point modes set, and not be handling an exception.
class Fiber {
public:
  Fiber();

  /// `work` must not throw. It starts with the next `resume`.
  void assign(std::function<void()> work) { work_ = std::move(work); }
  /// True if the work is done, and false if it has suspended itself.
  bool resume();
  void suspend();

private:
  /// Where the code on one stack goes on.
  struct Bookmark {
    bool has_jump = false; ///< Otherwise `context` tells.
    std::array<void*, 5> jump{};
    ucontext_t context{};
  };

  static void switch_stacks(Bookmark& from, Bookmark& to);
  static void serve(unsigned self_high, unsigned self_low) noexcept;

  Pages stack_;
  Bookmark own_;
  Bookmark resumer_;
  std::function<void()> work_;
};

} // namespace collgpu::engine
