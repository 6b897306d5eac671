#include "tools/bench_options.h"

#include "hier/forced.h"
#include "tools/options.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>

namespace collgpu::tools {
namespace {

template <class Value> struct Named {
  std::string_view name;
  Value value;
};

constexpr std::array<Named<Memory>, 5> kMemories{{{"device", Memory::device},
                                                  {"managed", Memory::managed},
                                                  {"pool", Memory::pool},
                                                  {"vmm", Memory::vmm},
                                                  {"host", Memory::host}}};
constexpr std::array<Named<Prelude>, 3> kPreludes{
    {{"none", Prelude::none}, {"cuda", Prelude::cuda}, {"device-call", Prelude::device_call}}};

constexpr std::array<Named<Form>, 3> kForms{{{"blocking", Form::blocking},
                                             {"nonblocking", Form::nonblocking},
                                             {"persistent", Form::persistent}}};

constexpr std::array<Named<Buffers>, 3> kBuffers{
    {{"same", Buffers::same}, {"rotating", Buffers::rotating}, {"fresh", Buffers::fresh}}};

constexpr uint64_t kMostBytes = uint64_t{16} << 30;

void check_combination(const BenchOptions& chosen) {
  for (const Collective& collective : chosen.collectives) {
    const std::string name(collective.name);
    if (chosen.nccl && (name != "allreduce" || chosen.form != Form::blocking)) {
      throw UsageError("--nccl times only the blocking allreduce");
    }
    if (chosen.subarrays && (name != "alltoallw" || chosen.in_place)) {
      throw UsageError("--subarrays needs --collective alltoallw, and cannot be in place");
    }
    if (chosen.in_place && collective.input != collective.output) {
      throw UsageError("--in-place needs buffers of one size, which " + name + " does not have");
    }
    if (collective.varies == Collective::Varies::types &&
        *std::max_element(chosen.sizes.begin(), chosen.sizes.end()) > INT_MAX) {
      throw UsageError("the displacements of " + name + " reach only to 2 GiB");
    }
  }
  if (chosen.first_call &&
      (chosen.sizes.size() > 1 || chosen.collectives.size() > 1 || chosen.nccl ||
       !chosen.rivals.empty() || chosen.form == Form::persistent)) {
    throw UsageError("--first-call needs one size (--sizes) and one collective, and goes with "
                     "neither --nccl, --versus nor persistent calls");
  }
  if (chosen.nccl && chosen.memory == Memory::host) {
    throw UsageError("NCCL does not take host memory");
  }
  if (std::count(chosen.rivals.begin(), chosen.rivals.end(), "stock") != 0 &&
      chosen.memory != Memory::host) {
    throw UsageError("--versus stock needs --memory host");
  }
  const std::string type(chosen.element->name);
  const std::string operations(chosen.element->operations);
  if (const auto names = split_list(operations);
      std::count(names.begin(), names.end(), chosen.operation->name) == 0) {
    throw UsageError("--type " + type + " needs --op " + operations);
  }
  if (chosen.nccl && chosen.element->nccl < 0) {
    throw UsageError("NCCL has no type " + type);
  }
  if (chosen.receive_memory && (chosen.in_place || chosen.nccl)) {
    throw UsageError("--receive-memory goes with neither --in-place nor --nccl");
  }
  if (chosen.form == Form::persistent && chosen.buffers != Buffers::same) {
    throw UsageError("a persistent call keeps its buffers, so it needs --buffers same");
  }
  if (chosen.by_hand && (chosen.nccl || chosen.memory == Memory::host)) {
    throw UsageError("--by-hand goes with neither --nccl nor --memory host");
  }
  if (chosen.overlap && (chosen.form == Form::blocking || chosen.first_call)) {
    throw UsageError("--overlap needs --form nonblocking or persistent, and no --first-call");
  }
}

std::optional<BenchOptions> parse(std::vector<std::string> words, std::string& help) {
  BenchOptions chosen;
  uint64_t smallest = 16;
  uint64_t largest = 256 << 20;
  uint64_t factor = 16;
  const std::vector<Option> options{
      {"collective", "NAME", "allreduce (default), bcast, alltoallv and so on, or all",
       [&](const std::string& text) {
         chosen.collectives = strcasecmp(text.c_str(), "all") == 0
                                  ? collectives()
                                  : std::span(&parse_name(text, collectives()), 1);
       }},
      {"form", "NAME", "blocking (default), nonblocking or persistent",
       [&](const std::string& text) { chosen.form = parse_name(text, kForms).value; }},
      {"min", "BYTES", "smallest size (16)", number_option(smallest, 1, kMostBytes)},
      {"max", "BYTES", "largest size (256M)", number_option(largest, 1, kMostBytes)},
      {"factor", "N", "step between sizes (16)", number_option(factor, 2, 1 << 20)},
      {"sizes", "BYTES,...", "these sizes instead",
       [&](const std::string& text) {
         chosen.sizes.clear();
         for (const std::string& size : split_list(text)) {
           chosen.sizes.push_back(parse_number(size, 1, kMostBytes));
         }
       }},
      {"type", "NAME", "float (default), double, int8, int32, int64, complex or double-int",
       [&](const std::string& text) { chosen.element = &parse_name(text, elements()); }},
      {"op", "NAME", "sum (default), max, min or maxloc",
       [&](const std::string& text) { chosen.operation = &parse_name(text, operations()); }},
      {"memory", "KIND", "device (default), managed, pool, vmm or host",
       [&](const std::string& text) { chosen.memory = parse_name(text, kMemories).value; }},
      {"receive-memory", "KIND", "another kind for the receive buffer",
       [&](const std::string& text) { chosen.receive_memory = parse_name(text, kMemories).value; }},
      {"buffers", "WHICH",
       "same (default), rotating among 8, or fresh: allocated and freed in each step",
       [&](const std::string& text) { chosen.buffers = parse_name(text, kBuffers).value; }},
      {"device", "N", "the GPU of every rank (local ranks take them in turn)",
       [&](const std::string& text) { chosen.device = parse_number(text, 0, 1024); }},
      {"prelude", "WHAT", "before timing host buffers: none (default), cuda or device-call",
       [&](const std::string& text) { chosen.prelude = parse_name(text, kPreludes).value; }},
      {"offset", "BYTES", "start this far into the allocations (0)",
       number_option(chosen.offset, 0, 1 << 20)},
      {"in-place", nullptr, "pass MPI_IN_PLACE", flag_option(chosen.in_place)},
      {"subarrays", nullptr, "give alltoallw 3-D subarrays, as in a transpose",
       flag_option(chosen.subarrays)},
      {"kernel", nullptr, "time a step: a small kernel on each rank, then the call",
       flag_option(chosen.kernel_between)},
      {"first-call", nullptr, "time the job's first call, and that of later communicators",
       flag_option(chosen.first_call)},
      {"overlap", nullptr,
       "also time it with an idle kernel as long before the wait, and that kernel",
       flag_option(chosen.overlap)},
      {"busy-gpu", "US", "time it while blocks of this length fill the GPU from another stream",
       number_option(chosen.busy_microseconds, 1, 1'000'000)},
      {"by-hand", nullptr, "copy through pinned memory, and pass that to MPI",
       flag_option(chosen.by_hand)},
      {"nccl", nullptr, "time ncclAllReduce and a stream wait instead", flag_option(chosen.nccl)},
      {"versus", "NAME", "also time this algorithm or, on host buffers, stock; may be repeated",
       [&](const std::string& text) {
         chosen.rivals.push_back(text == "stock" ? text : hier::Forced::parse(text).text());
       }},
      {"samples", "N", "per size (5 to 1000, as fit in --time)",
       number_option(chosen.sampling.samples, 1, 1 << 24)},
      {"time", "MS", "to spend on each size (200)",
       number_option(chosen.sampling.milliseconds, 1, 1 << 24)},
      {"batch", "N", "calls back to back in each sample (1)",
       number_option(chosen.sampling.batch, 1, 1 << 24)},
      {"cases", "FILE", "run once for each line, which holds further options",
       text_option(chosen.cases_file)},
      {"csv", nullptr, "print CSV", flag_option(chosen.csv)},
      {"progress", nullptr, "count the rows on standard error, while they go to a file",
       flag_option(chosen.progress)},
  };
  std::vector<char*> arguments;
  std::transform(words.begin(), words.end(), std::back_inserter(arguments),
                 [](std::string& word) { return word.data(); });
  if (!parse_options(static_cast<int>(arguments.size()), arguments.data(), options)) {
    help =
        "Usage: mpirun [OPTIONS] [collgpu exec] collgpu bench [OPTIONS]\n\n"
        "Times collectives, whichever component serves them, and checks the results. A size is\n"
        "that of a rank's larger buffer. A time is the median, over the samples, of the slowest\n"
        "rank's time after a barrier.\n\n" +
        describe_options(options);
    return std::nullopt;
  }

  if (chosen.sizes.empty()) {
    for (uint64_t size = smallest; size <= largest; size *= factor) {
      chosen.sizes.push_back(size);
    }
  }
  if (chosen.sizes.empty()) {
    throw UsageError("--min is above --max");
  }
  for (uint64_t& size : chosen.sizes) {
    const uint64_t count = std::max<uint64_t>(1, size / chosen.element->size);
    if (count > INT_MAX) {
      throw UsageError(std::to_string(size) +
                       " bytes are more elements than an MPI count can hold");
    }
    size = count * chosen.element->size;
  }
  check_combination(chosen);
  return chosen;
}

} // namespace

std::vector<BenchOptions> parse_bench_options(int argc, char** argv, std::string& help) {
  const std::vector<std::string> common(argv, argv + argc);
  const std::optional<BenchOptions> only = parse(common, help);
  if (!only || only->cases_file.empty()) {
    return only ? std::vector{*only} : std::vector<BenchOptions>{};
  }
  std::ifstream file(only->cases_file);
  if (!file) {
    throw UsageError("cannot read " + only->cases_file + ": " + std::strerror(errno));
  }
  std::vector<BenchOptions> cases;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    const size_t start = line.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    std::istringstream text(line.substr(start, line.find('#') - start));
    std::vector<std::string> words = common;
    words.insert(words.end(), std::istream_iterator<std::string>(text), {});
    if (words.size() == common.size()) {
      continue;
    }
    try {
      const std::optional<BenchOptions> options = parse(std::move(words), help);
      if (!options) {
        return {};
      }
      cases.push_back(*options);
    } catch (const UsageError& error) {
      throw UsageError(only->cases_file + ", line " + std::to_string(number) + ": " + error.what());
    }
  }
  if (cases.empty()) {
    throw UsageError(only->cases_file + " has no line of options");
  }
  return cases;
}

} // namespace collgpu::tools
