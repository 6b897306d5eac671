#include "tests/emulator/configuration.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <sstream>
#include <vector>

namespace emulator {
namespace {

int node_gpus() { return std::stoi(setting("EMULATED_GPUS", "1")); }

const std::vector<int>& visible() {
  static const std::vector<int>& gpus = *[] { // Streams outlive main.
    auto* list = new std::vector<int>;
    std::istringstream given(setting("CUDA_VISIBLE_DEVICES", ""));
    for (std::string gpu; std::getline(given, gpu, ',');) {
      list->push_back(std::stoi(gpu));
    }
    if (list->empty()) {
      list->resize(node_gpus());
      std::iota(list->begin(), list->end(), 0);
    }
    return list;
  }();
  return gpus;
}

} // namespace

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

int gpu_count() { return static_cast<int>(visible().size()); }

int node_gpu(int ordinal) { return visible().at(ordinal); }

size_t memory_bytes() { return std::stoull(setting("EMULATED_MEMORY", "8589934592")); }

bool launches_block() { return setting("CUDA_LAUNCH_BLOCKING", "0") == "1"; }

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
  if (std::find(visible().begin(), visible().end(), to) == visible().end()) {
    return '0';
  }
  return matrix.empty() ? '1' : matrix.at(from * (node_gpus() + 1) + to);
}

void fault(const std::string& what) {
  std::cerr << "emulated GPU fault: " << what << std::endl;
  std::abort();
}

} // namespace emulator
