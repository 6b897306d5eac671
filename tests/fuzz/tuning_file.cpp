// Any bytes are either refused with their line, or give a tuning that survives being written out.
#include "hier/tuning.h"

#include <cstdlib>
#include <sstream>

using collgpu::hier::Tuning;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::istringstream file(std::string(data, size));
  Tuning tuning;
  try {
    tuning = Tuning::parse(file);
  } catch (const std::invalid_argument& error) {
    if (!std::string_view(error.what()).starts_with("line ")) {
      std::abort();
    }
    return 0;
  }
  std::istringstream written(tuning.text());
  if (Tuning::parse(written).text() != tuning.text()) {
    std::abort();
  }
  return 0;
}
