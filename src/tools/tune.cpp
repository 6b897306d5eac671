// collgpu tune: measures the network and the crossovers between algorithms.
#include "engine/segment.h"
#include "hier/algorithm.h"
#include "hier/tuning.h"
#include "tools/application.h"
#include "tools/component.h"
#include "tools/options.h"
#include "tools/timing.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>

namespace collgpu::tools {
namespace {

hier::Hierarchy find_hierarchy(int ranks) {
  const uint64_t key = engine::node_key();
  std::vector<uint64_t> keys(ranks);
  MPI_Allgather(&key, 1, MPI_UINT64_T, keys.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD);
  return hier::Hierarchy(keys);
}

class Tuner {
public:
  Tuner(int rank, int ranks, Memory memory, uint64_t largest)
      : rank_(rank), hierarchy_(find_hierarchy(ranks)), largest_(largest), send_(memory, largest),
        receive_(memory, largest) {
    const std::vector<float> ones(largest / sizeof(float), 1);
    send_.write(0, ones.data(), ones.size() * sizeof(float));
    tuning_.nodes = hierarchy_.nodes();
    tuning_.ranks = ranks;
  }

  /// Complete on rank 0.
  hier::Tuning run() {
    if (hierarchy_.nodes() > 1) {
      measure_network();
    }
    measure_crossovers();
    return tuning_;
  }

private:
  std::vector<double> time(const std::vector<MPI_Comm>& comms, uint64_t bytes, const void* send,
                           void* receive) const {
    const auto call = [&](MPI_Comm comm) {
      MPI_Allreduce(send, receive, static_cast<int>(bytes / sizeof(float)), MPI_FLOAT, MPI_SUM,
                    comm);
    };
    std::for_each(comms.begin(), comms.end(), call);
    return time_calls(comms, call);
  }
  std::vector<double> time(const std::vector<MPI_Comm>& comms, uint64_t bytes) const {
    return time(comms, bytes, send_.data(), receive_.data());
  }

  /// Between two nodes a ring sends every byte once, and a short call is a single message.
  void measure_network() {
    const bool in_first_two = hierarchy_.node_of(rank_) < 2;
    for (const bool all_lanes : {true, false}) {
      const bool takes_part = in_first_two && (all_lanes || hierarchy_.local_rank_of(rank_) == 0);
      MPI_Comm part = MPI_COMM_NULL;
      MPI_Comm_split(MPI_COMM_WORLD, takes_part ? 0 : MPI_UNDEFINED, 0, &part);
      if (takes_part) {
        const double rate = static_cast<double>(largest_) /
                            time({communicator_for("ring", part)}, largest_)[0] / 1e3;
        (all_lanes ? tuning_.node_rate : tuning_.lane_rate) = rate;
      }
      if (takes_part && !all_lanes) {
        float value = 0;
        tuning_.network_latency = time({communicator_for("recursive_doubling", part)}, sizeof value,
                                       MPI_IN_PLACE, &value)[0];
      }
    }
  }

  void measure_crossovers() {
    std::vector<std::string> names = hier::names_in(hier::network_algorithms());
    if (hierarchy_.nodes() == 1) {
      names = hier::names_in(hier::node_algorithms());
      names.insert(names.begin(), "auto");
    }
    std::vector<MPI_Comm> comms(names.size());
    std::transform(names.begin(), names.end(), comms.begin(),
                   [](const std::string& name) { return communicator_for(name); });

    size_t current = 0;
    for (uint64_t bytes = 16; bytes <= largest_; bytes *= 4) {
      const std::vector<double> times = time(comms, bytes);
      const auto best =
          static_cast<size_t>(std::min_element(times.begin(), times.end()) - times.begin());
      // A smaller gain is noise.
      const bool changes = times[best] < 0.97 * times[current];
      current = changes ? best : current;
      if (changes || tuning_.from_bytes.empty()) {
        tuning_.from_bytes[tuning_.from_bytes.empty() ? 0 : bytes / 2] =
            hier::Forced::parse(names[current]);
      }
      if (rank_ == 0) {
        std::cout << bytes << " bytes: " << names[current] << ", " << times[current] << " us"
                  << std::endl;
      }
    }
  }

  int rank_;
  hier::Hierarchy hierarchy_;
  uint64_t largest_;
  Allocation send_;
  Allocation receive_;
  hier::Tuning tuning_;
};

/// A file that is there already stays whole until the new one is.
void save(const hier::Tuning& tuning, const std::string& path) {
  const std::string draft = path + ".new";
  if (!(std::ofstream(draft) << tuning.text() << std::flush)) {
    std::cout << tuning.text();
    throw std::runtime_error("cannot write " + path + ": " + std::strerror(errno) +
                             ". Its text is above");
  }
  std::filesystem::rename(draft, path);
  std::cout << "Use it with --mca coll_gpu_tuning_file " << std::filesystem::absolute(path).string()
            << '\n';
}

} // namespace

int run_tune(int argc, char** argv) {
  point_at_component();
  std::string path = "coll-gpu.tuning";
  std::optional<hier::Tuning> result;
  const int status = run_with_mpi([&](int rank, int ranks) {
    uint64_t largest = 64 << 20;
    bool on_host = false;
    const std::vector<Option> options{
        {"output", "FILE", "where to write (coll-gpu.tuning)", text_option(path)},
        {"max", "BYTES", "largest size to time (64M)", number_option(largest, 1 << 10, 1 << 30)},
        {"host", nullptr, "time host buffers, as on a machine with no GPU", flag_option(on_host)},
    };
    if (!parse_options(argc, argv, options)) {
      std::cout
          << (rank != 0
                  ? ""
                  : "Usage: mpirun [OPTIONS] collgpu tune [OPTIONS]\n\n"
                    "Measures the network and the crossovers, for jobs of the same shape.\n\n" +
                        describe_options(options));
      return 0;
    }
    if (!component_is_loaded()) {
      throw UsageError("this Open MPI does not load the component; see collgpu info");
    }
    std::optional<ApplicationGpu> gpu;
    if (!on_host) {
      gpu.emplace(find_local_rank());
    }
    const hier::Tuning tuning =
        Tuner(rank, ranks, on_host ? Memory::host : Memory::device, largest).run();
    result = rank == 0 ? std::optional(tuning) : std::nullopt;
    return 0;
  });
  if (result) {
    save(*result, path);
  }
  return status;
}

} // namespace collgpu::tools
