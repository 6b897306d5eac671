#include "tests/emulator/configuration.h"

#include <atomic>
#include <cstdlib>
#include <iostream>

namespace emulator {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

} // namespace

int gpu_count() { return std::stoi(setting("EMULATED_GPUS", "1")); }

bool under_mps() { return setting("EMULATED_MPS", "0") == "1"; }

unsigned most_blocks(unsigned resident) {
  return std::stoul(setting("EMULATED_MOST_BLOCKS", std::to_string(resident).c_str()));
}

std::string bus_id_of(int device) {
  constexpr size_t kLength = 12;
  const std::string list = setting("EMULATED_BUS_IDS", "");
  return list.empty() ? "ffff:ff:00." + std::to_string(device)
                      : list.substr(device * (kLength + 1), kLength);
}

char link_between(int from, int to) {
  const std::string matrix = setting("EMULATED_P2P", "");
  return matrix.empty() ? '1' : matrix.at(from * (gpu_count() + 1) + to);
}

bool should_fail(const std::string& function) {
  static const std::string wanted = setting("EMULATED_FAIL", "");
  static const std::string rank = setting("OMPI_COMM_WORLD_RANK", "0");
  static std::atomic<int> calls = 0;
  if (wanted.empty()) {
    return false;
  }
  const std::string prefix = function + ':' + rank + ':';
  return wanted.starts_with(prefix) && ++calls >= std::stoi(wanted.substr(prefix.size()));
}

void fault(const std::string& what) {
  std::cerr << "emulated GPU fault: " << what << std::endl;
  std::abort();
}

} // namespace emulator
