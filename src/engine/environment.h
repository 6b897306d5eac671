// What the engine is told by, and asks of, the MPI library around it.
#pragma once

#include "hier/planner.h"
#include "hier/topology.h"

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>

namespace collgpu::engine {

struct Settings {
  hier::Forced algorithm;
  bool separate_gpus = false;
  int timeout_seconds = 0; ///< Zero means none.
  int most_blocks = 0;     ///< Zero means no limit.
  hier::Distance p2p_distance = hier::Distance::system;
  hier::Distance gpudirect_distance = hier::Distance::host_bridge;
  std::vector<std::string> nics{};          ///< Empty means all.
  std::optional<hier::Topology> topology{}; ///< In place of the node's own.
  hier::Tuning tuning{};
  bool verbose = false;
};

struct Environment {
  Settings settings;
  int job_ranks_on_node = 1;
  /// Moves the application's other traffic on while we wait.
  void (*progress)() = nullptr;
  /// Asks the library to call Process::progress from now on, whenever it makes progress itself.
  void (*request_progress)() = nullptr;
  /// Tells the user that calls are right but slower than they could be.
  std::function<void(const char* topic, const std::string& cause)> notice = nullptr;
};

/// Collectives on host memory that work before the engine does.
class Bootstrap {
public:
  virtual ~Bootstrap() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  virtual void allgather(const void* mine, size_t bytes, void* all) = 0;

  template <class T> std::vector<T> allgather(const T& mine) {
    std::vector<T> all(size());
    allgather(&mine, sizeof mine, all.data());
    return all;
  }
};

/// The call failed on another rank, which has reported the cause.
class PeerFailed : public std::runtime_error {
public:
  PeerFailed() : std::runtime_error("a collective on this communicator has failed") {}
};

/// Gives the cause if `work` fails, and nothing if it succeeds.
template <class Work> std::string failure_of(Work work) {
  try {
    work();
    return {};
  } catch (const std::exception& error) {
    return error.what();
  }
}

} // namespace collgpu::engine
