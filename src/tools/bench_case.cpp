#include "tools/bench_case.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace collgpu::tools {
namespace {

constexpr int kRoot = 0;

} // namespace

BenchCase::BenchCase(const Collective& collective, uint64_t bytes, const BenchOptions& options,
                     const BenchBuffers& buffers)
    : collective_(collective), options_(options), buffers_(buffers) {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  if (Collective::is_per_rank(collective.input) || Collective::is_per_rank(collective.output)) {
    most_blocks_ = ranks_;
  }
  const int count = std::max(1, static_cast<int>(bytes / options.element->size) / most_blocks_);
  const auto edge = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::cbrt(count + 0.5))));
  box_ = options.subarrays ? std::array{count / edge / edge, edge, edge} : std::array{1, 1, count};

  arguments_.op = options.operation->mpi;
  arguments_.root = kRoot;
  describe(arguments_.send, 2);
  describe(arguments_.receive, 1);
}

BenchCase::~BenchCase() {
  for (auto& [comm, request] : persistent_) {
    MPI_Request_free(&request);
  }
  for (int rank = 0; options_.subarrays && rank < ranks_; ++rank) {
    MPI_Type_free(&arguments_.send.types[rank]);
    MPI_Type_free(&arguments_.receive.types[rank]);
  }
}

void BenchCase::describe(BufferArguments& buffer, int axis) {
  const uint64_t unit =
      collective_.varies == Collective::Varies::types ? options_.element->size : 1;
  for (int block = 0; block < most_blocks_; ++block) {
    buffer.counts.push_back(options_.subarrays ? 1 : box_[2]);
    buffer.displacements.push_back(options_.subarrays ? 0
                                                      : static_cast<int>(unit * block * box_[2]));
    buffer.types.push_back(options_.element->mpi);
    if (options_.subarrays) {
      std::array<int, 3> whole = box_;
      std::array<int, 3> start{};
      whole[axis] *= ranks_;
      start[axis] = block * box_[axis];
      MPI_Type_create_subarray(3, whole.data(), box_.data(), start.data(), MPI_ORDER_C,
                               options_.element->mpi, &buffer.types.back());
      MPI_Type_commit(&buffer.types.back());
    }
  }
}

double BenchCase::bus_factor() const {
  const double from_others = (ranks_ - 1.0) / ranks_;
  return collective_.name == "allreduce" ? 2 * from_others : most_blocks_ > 1 ? from_others : 1;
}

void BenchCase::fill(Workload& workload) const {
  const std::vector<std::byte>& input = workload.period_of({rank_, rank_ + 1});
  const uint64_t bytes = count() * options_.element->size;
  const std::vector<std::byte> poison(std::min(input.size(), bytes), Workload::kPoison);
  for (uint64_t at = 0; at < bytes; at += input.size()) {
    const uint64_t length = std::min(input.size(), bytes - at);
    buffers_.current().receive.write(options_.offset + at, poison.data(), length);
    if (options_.by_hand) {
      buffers_.passed().receive.write(options_.offset + at, poison.data(), length);
    }
    buffers_.current().send.write(options_.offset + at, input.data(), length);
  }
}

uint64_t BenchCase::bytes_of(Collective::Blocks blocks) const {
  return Collective::count(blocks, rank_, ranks_, kRoot) * block_count() * options_.element->size;
}

void BenchCase::call(MPI_Comm comm, const std::function<void()>& meanwhile) {
  const uint64_t offset = options_.offset;
  std::byte* input = buffers_.passed().send.data() + offset;
  std::byte* output = buffers_.passed().receive.data() + offset;
  if (options_.by_hand && bytes_of(collective_.input) != 0) {
    buffers_.current().send.read(offset, input, bytes_of(collective_.input));
  }
  const bool broadcasts_own =
      collective_.output == Collective::Blocks::one_off_root && rank_ == kRoot;
  arguments_.send.data = options_.in_place ? MPI_IN_PLACE : input;
  arguments_.receive.data = broadcasts_own ? input : output;
  arguments_.comm = comm;
  MPI_Request request = MPI_REQUEST_NULL;
  if (options_.form == Form::persistent) {
    const auto [made, is_new] = persistent_.try_emplace(comm);
    if (is_new) {
      collective_.call(arguments_, options_.form, &made->second);
    }
    request = made->second;
    MPI_Start(&request);
  } else {
    collective_.call(arguments_, options_.form, &request);
  }
  if (options_.form != Form::blocking) {
    meanwhile();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  if (options_.by_hand && bytes_of(collective_.output) != 0) {
    buffers_.current().receive.write(offset, output, bytes_of(collective_.output));
  }
}

uint64_t BenchCase::count_wrong(Workload& workload) const {
  const uint64_t size = options_.element->size;
  const uint64_t blocks = Collective::count(collective_.output, rank_, ranks_, kRoot);
  const uint64_t input_blocks = Collective::count(collective_.input, kRoot, ranks_, kRoot);
  const uint64_t rows = box_[1];
  const uint64_t row_bytes = box_[2] * size;
  const uint64_t bytes = bytes_of(collective_.output);
  constexpr uint64_t kChunk = 4 << 20;
  std::vector<std::byte> seen(std::min(kChunk, bytes));
  uint64_t wrong = 0;
  for (uint64_t at = 0; at < bytes;) {
    if (at % kChunk == 0) {
      buffers_.current().receive.read(options_.offset + at, seen.data(),
                                      std::min(kChunk, bytes - at));
    }
    const uint64_t row = at / row_bytes;
    const auto sources =
        collective_.sources(rank_, static_cast<int>(row / rows % blocks), ranks_, kRoot);
    if (sources.first == sources.second) {
      break;
    }
    const std::vector<std::byte>& period = workload.period_of(sources);
    const uint64_t source_row = row / rows / blocks * rows + row % rows;
    const uint64_t from =
        ((source_row * input_blocks + collective_.source_block(rank_)) * row_bytes +
         at % row_bytes) %
        period.size();
    const uint64_t length =
        std::min({row_bytes - at % row_bytes, kChunk - at % kChunk, period.size() - from});
    const std::byte* got = &seen[at % kChunk];
    const bool all_equal = std::memcmp(got, &period[from], length) == 0;
    for (uint64_t i = 0; !all_equal && i < length; i += size) {
      wrong += std::memcmp(got + i, &period[from + i], size) != 0 ? 1 : 0;
    }
    at += length;
  }
  return wrong;
}

} // namespace collgpu::tools
