/* Every collective that we take, and its arguments in one form for all. */
#pragma once

#include <mpi.h>

/* X(name, signature in module.c) */
#define COLLGPU_COLLECTIVES(X)                                                                     \
  X(allreduce, REDUCTION)                                                                          \
  X(reduce, REDUCE)                                                                                \
  X(reduce_scatter, REDUCE_SCATTER)                                                                \
  X(reduce_scatter_block, REDUCTION)                                                               \
  X(scan, REDUCTION)                                                                               \
  X(exscan, REDUCTION)                                                                             \
  X(bcast, BCAST)                                                                                  \
  X(allgather, REGULAR)                                                                            \
  X(allgatherv, ALLGATHERV)                                                                        \
  X(gather, ROOTED)                                                                                \
  X(gatherv, GATHERV)                                                                              \
  X(scatter, ROOTED)                                                                               \
  X(scatterv, SCATTERV)                                                                            \
  X(alltoall, REGULAR)                                                                             \
  X(alltoallv, ALLTOALLV)                                                                          \
  X(alltoallw, ALLTOALLW)                                                                          \
  X(neighbor_allgather, REGULAR)                                                                   \
  X(neighbor_allgatherv, ALLGATHERV)                                                               \
  X(neighbor_alltoall, REGULAR)                                                                    \
  X(neighbor_alltoallv, ALLTOALLV)                                                                 \
  X(neighbor_alltoallw, NEIGHBOR_ALLTOALLW)                                                        \
  X(barrier, BARRIER)

#define COLLGPU_ENUMERATE(NAME, SIGNATURE) collgpu_##NAME,
enum collgpu_kind { COLLGPU_COLLECTIVES(COLLGPU_ENUMERATE) collgpu_reduce_local };
#undef COLLGPU_ENUMERATE

enum collgpu_form { collgpu_blocking, collgpu_nonblocking, collgpu_persistent };

/* What a collective does not have is zero. */
struct collgpu_buffer {
  const void* data;
  int count;
  MPI_Datatype type;
  const int* counts;
  const int* displacements; /* In bytes if there are `types`, and otherwise in elements. */
  const MPI_Aint* wide_displacements;
  const MPI_Datatype* types;
};

struct collgpu_options {
  MPI_Op op;
  int root;
  MPI_Info info;
};

/* Bcast's buffer, and the counts and type of a reduction, are those of `receive`. */
struct collgpu_call {
  enum collgpu_kind kind;
  struct collgpu_buffer send;
  struct collgpu_buffer receive;
  struct collgpu_options with;
};
