#include "coll_gpu/parameters.h"

#include "coll_gpu/glue/glue.h"

#include "hier/hwloc_machine.h"

#include <strings.h>

#include <climits>
#include <iterator>
#include <sstream>

namespace collgpu::component {
namespace {

/// `parse` throws std::invalid_argument to say what it expected.
template <class Parse> auto read(const char* name, const char* value, Parse parse) {
  const std::string text = value != nullptr ? value : "";
  try {
    return parse(text);
  } catch (const std::invalid_argument& error) {
    throw BadParameter(std::string("coll_gpu_") + name + " is \"" + text + "\": " + error.what());
  }
}

auto number_up_to(int most) {
  return [most](const std::string& text) {
    std::istringstream stream(text);
    int number = 0;
    std::string rest;
    if (!(stream >> number) || stream >> rest || number < 0 || number > most) {
      throw std::invalid_argument("expected a whole number from 0 to " + std::to_string(most));
    }
    return number;
  };
}

hier::Distance parse_distance(const std::string& text) {
  std::string names;
  for (size_t i = 0; i < hier::kDistanceNames.size(); ++i) {
    const std::string name(hier::kDistanceNames[i]);
    if (strcasecmp(name.c_str(), text.c_str()) == 0) {
      return static_cast<hier::Distance>(i);
    }
    names += (i == 0 ? "" : ", ") + name;
  }
  throw std::invalid_argument("expected one of " + names);
}

/// Takes UCX's spelling too, as in "mlx5_0:1".
std::vector<std::string> parse_nics(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream stream(text);
  std::vector<std::string> names(std::istream_iterator<std::string>(stream), {});
  for (std::string& name : names) {
    name.resize(name.size() - (name.ends_with(":1") ? 2 : 0));
  }
  return names;
}

std::optional<hier::Topology> load_topology(const std::string& path) {
  return path.empty() ? std::nullopt : std::optional(hier::HwlocMachine::load(path).topology());
}

hier::Tuning load_tuning(const std::string& path) {
  return path.empty() ? hier::Tuning{} : hier::Tuning::load(path);
}

hier::Forced read_algorithm(const char* value) {
  hier::Forced forced = read("algorithm", value, hier::Forced::parse);
  forced.rank_order = collgpu_get_parameters()->reproducible;
  return forced;
}

} // namespace

std::optional<hier::Forced> read_algorithm_hint(MPI_Comm comm) {
  std::array<char, MPI_MAX_INFO_VAL + 1> value{};
  if (!collgpu_get_algorithm_hint(comm, value.data())) {
    return std::nullopt;
  }
  return read_algorithm(value.data());
}

Parameters read_parameters() try {
  const collgpu_parameters& given = *collgpu_get_parameters();
  if (given.unreadable != nullptr) {
    throw BadParameter(std::string("coll_gpu_") + given.unreadable +
                       " has a value of the wrong type");
  }
  return {
      {.algorithm = read_algorithm(given.algorithm),
       .separate_gpus = given.separate_gpus,
       .timeout_seconds = read("timeout", given.timeout, number_up_to(INT_MAX)),
       .most_blocks = read("max_blocks", given.max_blocks, number_up_to(INT_MAX)),
       .p2p_distance = read("p2p_distance", given.p2p_distance, parse_distance),
       .gpudirect_distance = read("gpudirect_distance", given.gpudirect_distance, parse_distance),
       .nics = read("nics", given.nics, parse_nics),
       .topology = read("topology_file", given.topology_file, load_topology),
       .tuning = read("tuning_file", given.tuning_file, load_tuning),
       .verbose = given.verbose},
      read("report", given.report, number_up_to(2)),
      read("watchdog", given.watchdog, number_up_to(INT_MAX))};
} catch (const BadParameter&) {
  return {.settings = {}, .fault = std::current_exception()};
}

} // namespace collgpu::component
