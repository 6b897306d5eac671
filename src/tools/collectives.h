// Calls any collective in any form, for the benchmark and the tests.
#pragma once

#include <mpi.h>

#include <span>
#include <string_view>
#include <vector>

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define COLLGPU_PERSISTENT(NAME) MPIX_##NAME##_init
#else
#define COLLGPU_PERSISTENT(NAME) MPI_##NAME##_init
#endif

namespace collgpu::tools {

enum class Form { blocking, nonblocking, persistent };

/// Each collective takes what it needs. Where that is one count and one type, it takes the first.
struct BufferArguments {
  void* data = nullptr;
  std::vector<int> counts{};
  std::vector<int> displacements{};
  std::vector<MPI_Datatype> types{};
};

/// Bcast takes `receive`. A reduction takes its counts and type from `send`.
struct Arguments {
  BufferArguments send;
  BufferArguments receive;
  MPI_Op op = MPI_OP_NULL;
  int root = 0;
  MPI_Comm comm = MPI_COMM_WORLD;
};

struct Collective {
  /// What a rank's buffer holds.
  enum class Blocks { one, one_at_root, per_rank, per_rank_at_root, one_off_root };
  enum class Sum { none, all, up_to_own, below_own };
  enum class Varies { nothing, counts, types };

  std::string_view name;
  Blocks input;
  Blocks output;
  Sum sum;
  Varies varies;
  /// The blocking form leaves the request alone.
  int (*call)(const Arguments&, Form, MPI_Request*);

  [[nodiscard]] bool has_root() const {
    return input == Blocks::one_at_root || input == Blocks::per_rank_at_root ||
           output == Blocks::one_at_root || output == Blocks::per_rank_at_root;
  }
  static bool is_per_rank(Blocks blocks) {
    return blocks == Blocks::per_rank || blocks == Blocks::per_rank_at_root;
  }
  static int count(Blocks blocks, int rank, int ranks, int root);

  /// The ranks whose inputs make up a block of a rank's output, as the first and past the last.
  [[nodiscard]] std::pair<int, int> sources(int rank, int block, int ranks, int root) const;
  /// Which block of their inputs.
  [[nodiscard]] int source_block(int rank) const { return is_per_rank(input) ? rank : 0; }
};

std::span<const Collective> collectives();

} // namespace collgpu::tools
