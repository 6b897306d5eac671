/* Open MPI's communicators. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/topo/base/base.h"
#include "ompi/runtime/mpiruntime.h"

#include "coll_gpu/glue/glue.h"
#include "coll_gpu/glue/versions.h"

struct collgpu_place collgpu_place_in(MPI_Comm comm) {
  return (struct collgpu_place){ompi_comm_rank(comm), ompi_comm_size(comm),
                                OMPI_COMM_IS_INTER(comm) ? ompi_comm_remote_size(comm) : 0};
}

void collgpu_count_neighbours(MPI_Comm comm, int* sources, int* destinations) {
  mca_topo_base_neighbor_count(comm, sources, destinations);
}

uint32_t collgpu_context_of(MPI_Comm comm) { return context_of(comm); }

bool collgpu_context_is_taken(uint32_t context) { return ompi_comm_lookup(context) != NULL; }

static int translate(ompi_group_t* from, int rank, ompi_group_t* to) {
  int translated = MPI_UNDEFINED;
  ompi_group_translate_ranks(from, 1, &rank, to, &translated);
  return translated;
}

void collgpu_list_members(MPI_Comm comm, int* world_ranks) {
  const struct collgpu_place place = collgpu_place_in(comm);
  ompi_group_t* world = context_is_common(comm) ? MPI_COMM_WORLD->c_local_group : MPI_GROUP_EMPTY;
  for (int rank = 0; rank < place.size; ++rank) {
    *world_ranks++ = translate(comm->c_local_group, rank, world);
  }
  for (int rank = 0; rank < place.remote_size; ++rank) {
    *world_ranks++ = translate(comm->c_remote_group, rank, world);
  }
}

bool collgpu_has_member(MPI_Comm comm, int world_rank) {
  ompi_group_t* world = MPI_COMM_WORLD->c_local_group;
  return translate(world, world_rank, comm->c_local_group) != MPI_UNDEFINED ||
         translate(world, world_rank, comm->c_remote_group) != MPI_UNDEFINED;
}

bool collgpu_errors_are_fatal(MPI_Comm comm) { return comm->error_handler == MPI_ERRORS_ARE_FATAL; }

void collgpu_abort(MPI_Comm comm) { ompi_mpi_abort(comm, MPI_ERR_OTHER); }

bool collgpu_get_algorithm_hint(MPI_Comm comm, char* value) {
  return comm->super.s_info != NULL && read_info(comm->super.s_info, "coll_gpu_algorithm", value);
}
