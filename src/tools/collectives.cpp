#include "tools/collectives.h"

#include <array>

#define CALL(NAME, LOWER_NAME, ...)                                                                \
  [](const Arguments& a, Form form, MPI_Request* request) {                                        \
    return form == Form::blocking ? MPI_##NAME(__VA_ARGS__, a.comm)                                \
           : form == Form::nonblocking                                                             \
               ? MPI_I##LOWER_NAME(__VA_ARGS__, a.comm, request)                                   \
               : COLLGPU_PERSISTENT(NAME)(__VA_ARGS__, a.comm, MPI_INFO_NULL, request);            \
  }
#define ROW(NAME, LOWER_NAME, INPUT, OUTPUT, SUM, VARIES, ...)                                     \
  Collective {                                                                                     \
    #LOWER_NAME, Collective::Blocks::INPUT, Collective::Blocks::OUTPUT, Collective::Sum::SUM,      \
        Collective::Varies::VARIES, CALL(NAME, LOWER_NAME, __VA_ARGS__)                            \
  }

#define ONE(SIDE) a.SIDE.data, a.SIDE.counts[0], a.SIDE.types[0]
#define MANY(SIDE) a.SIDE.data, a.SIDE.counts.data(), a.SIDE.displacements.data()
#define SUM_OF(COUNT) a.send.data, a.receive.data, COUNT, a.send.types[0], a.op

namespace collgpu::tools {

int Collective::count(Blocks blocks, int rank, int ranks, int root) {
  const bool at_root = blocks == Blocks::one_at_root || blocks == Blocks::per_rank_at_root;
  if (rank == root ? blocks == Blocks::one_off_root : at_root) {
    return 0;
  }
  return is_per_rank(blocks) ? ranks : 1;
}

std::pair<int, int> Collective::sources(int rank, int block, int ranks, int root) const {
  if (sum == Sum::none) {
    const int source = is_per_rank(output) ? block : root;
    return {source, source + 1};
  }
  return {0, sum == Sum::all ? ranks : sum == Sum::up_to_own ? rank + 1 : rank};
}

std::span<const Collective> collectives() {
  // clang-format off
  static const std::array table{
    ROW(Allreduce, allreduce, one, one, all, nothing, SUM_OF(a.send.counts[0])),
    ROW(Reduce, reduce, one, one_at_root, all, nothing, SUM_OF(a.send.counts[0]), a.root),
    ROW(Reduce_scatter, reduce_scatter, per_rank, one, all, counts, SUM_OF(a.send.counts.data())),
    ROW(Reduce_scatter_block, reduce_scatter_block, per_rank, one, all, nothing,
        SUM_OF(a.send.counts[0])),
    ROW(Scan, scan, one, one, up_to_own, nothing, SUM_OF(a.send.counts[0])),
    ROW(Exscan, exscan, one, one, below_own, nothing, SUM_OF(a.send.counts[0])),
    ROW(Bcast, bcast, one_at_root, one_off_root, none, nothing, ONE(receive), a.root),
    ROW(Allgather, allgather, one, per_rank, none, nothing, ONE(send), ONE(receive)),
    ROW(Allgatherv, allgatherv, one, per_rank, none, counts,
        ONE(send), MANY(receive), a.receive.types[0]),
    ROW(Gather, gather, one, per_rank_at_root, none, nothing, ONE(send), ONE(receive), a.root),
    ROW(Gatherv, gatherv, one, per_rank_at_root, none, counts,
        ONE(send), MANY(receive), a.receive.types[0], a.root),
    ROW(Scatter, scatter, per_rank_at_root, one, none, nothing, ONE(send), ONE(receive), a.root),
    ROW(Scatterv, scatterv, per_rank_at_root, one, none, counts,
        MANY(send), a.send.types[0], ONE(receive), a.root),
    ROW(Alltoall, alltoall, per_rank, per_rank, none, nothing, ONE(send), ONE(receive)),
    ROW(Alltoallv, alltoallv, per_rank, per_rank, none, counts,
        MANY(send), a.send.types[0], MANY(receive), a.receive.types[0]),
    ROW(Alltoallw, alltoallw, per_rank, per_rank, none, types,
        MANY(send), a.send.types.data(), MANY(receive), a.receive.types.data()),
  };
  // clang-format on
  return table;
}

} // namespace collgpu::tools
