/* The border between Open MPI's internals, whose headers compile only as C, and the rest. */
#pragma once

#include <mpi.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

struct collgpu_module; /* Our coll module on one communicator. */

struct collgpu_parameters {
  int priority;
  char* algorithm;
  bool separate_gpus;
  bool host_buffers;
  /* Numbers are taken as text, because Open MPI reads a mistyped one as zero. */
  char* report;
  char* timeout;
  char* max_blocks;
  char* p2p_distance;
  char* gpudirect_distance;
  char* nics;
  char* topology_file;
  char* tuning_file;
  const char* unreadable; /* The name of one whose value Open MPI could not read, if any. */
};

/* Provided by ompi_glue.c. */

const struct collgpu_parameters* collgpu_get_parameters(void);
int collgpu_world_rank(void);
int collgpu_job_ranks_on_node(void);
/* `value` has room for MPI_MAX_INFO_VAL characters and a terminator. */
bool collgpu_get_info(MPI_Comm comm, const char* key, char* value);
void collgpu_progress(void);
/* From now on Open MPI's progress calls collgpu_on_progress. */
void collgpu_request_progress(void);
/* Every topic of help-coll-gpu.txt takes the host name, then `detail`. */
void collgpu_show_help(const char* topic, const char* detail);

/* Stands in for an operator's own function: inout = in (op) inout. */
struct collgpu_combiner {
  void (*combine)(const struct collgpu_combiner* self, const void* in, void* inout, int count);
};

/* The collectives that the communicator had before us. `combiner` may be null. */
int collgpu_stock_allreduce(struct collgpu_module* module, const void* send, void* receive,
                            int count, MPI_Datatype type, MPI_Op op,
                            const struct collgpu_combiner* combiner);
int collgpu_stock_allgather(struct collgpu_module* module, const void* send, int bytes,
                            void* receive);

/* Calls `add` for each contiguous run of one element. */
int collgpu_list_runs(MPI_Datatype type, void (*add)(void* list, ptrdiff_t offset, size_t bytes),
                      void* list);

/* Provided by entry_points.cpp. `state` starts as null and belongs to those functions. */

int collgpu_on_allreduce(struct collgpu_module* module, void** state, MPI_Comm comm,
                         const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op);
void collgpu_on_communicator_end(void* state);
int collgpu_on_progress(void);
void collgpu_on_close(void);

#ifdef __cplusplus
}
#endif
