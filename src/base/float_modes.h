// Keeps the application's floating-point modes out of our arithmetic, and our libraries'.
#pragma once

#include <cfenv>

namespace collgpu::base {

/// While this exists, the thread rounds to nearest, keeps subnormals and traps nothing, as a GPU
/// does. Compilers' flags such as -Ofast and -ffpe-trap change that for a whole program.
class StandardFloatModes {
public:
  StandardFloatModes() {
    fegetmode(&applications_);
    fesetmode(FE_DFL_MODE);
  }
  ~StandardFloatModes() { fesetmode(&applications_); }
  StandardFloatModes(const StandardFloatModes&) = delete;
  StandardFloatModes& operator=(const StandardFloatModes&) = delete;

private:
  femode_t applications_{};
};

} // namespace collgpu::base
