/* The border between Open MPI's internals, whose headers compile only as C, and the rest. */
#pragma once

#include "coll_gpu/glue/collectives.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct collgpu_module; /* Our coll module on one communicator. */

struct collgpu_parameters {
  int priority;
  char* algorithm;
  bool reproducible;
  bool separate_gpus;
  bool host_buffers;
  bool verbose;
  /* Numbers are taken as text, because Open MPI reads a mistyped one as zero. */
  char* report;
  char* timeout;
  char* watchdog;
  char* max_blocks;
  char* p2p_distance;
  char* gpudirect_distance;
  char* nics;
  char* topology_file;
  char* tuning_file;
  const char* unreadable; /* The name of one whose value Open MPI could not read, if any. */
};

/* Provided by component.c. */

const struct collgpu_parameters* collgpu_get_parameters(void);
int collgpu_world_rank(void);
int collgpu_job_ranks_on_node(void);
void collgpu_progress(void);
/* From now on Open MPI's progress always calls collgpu_on_progress, or now and then the other. */
void collgpu_request_progress(void);
void collgpu_request_network_progress(void);
/* Every topic of help-coll-gpu.txt takes a host's name, then `detail`. A null `host` is this one.
 */
void collgpu_show_help(const char* topic, const char* host, const char* detail);

/* Provided by module.c. */

/* Calls what the communicator had before us. A blocking call needs no `request`. */
int collgpu_call_stock(struct collgpu_module* module, const struct collgpu_call* call,
                       enum collgpu_form form, MPI_Request* request);

/* Provided by communicators.c. Open MPI makes collective calls while it starts and ends, when its
 * public functions would abort the job. */

struct collgpu_place {
  int rank;
  int size;
  int remote_size; /* Zero for an intra-communicator. */
};

struct collgpu_place collgpu_place_in(MPI_Comm comm);
void collgpu_count_neighbours(MPI_Comm comm, int* sources, int* destinations);
/* The same on all members. No other communicator of theirs has it while this one exists. */
uint32_t collgpu_context_of(MPI_Comm comm);
bool collgpu_context_is_taken(uint32_t context);
/* Gives the members' ranks in MPI_COMM_WORLD, or MPI_UNDEFINED where no letter can name the
 * communicator to them. The remote group's come last. */
void collgpu_list_members(MPI_Comm comm, int* world_ranks);
bool collgpu_has_member(MPI_Comm comm, int world_rank);
bool collgpu_errors_are_fatal(MPI_Comm comm);
void collgpu_abort(MPI_Comm comm);
/* From its info. `value` has room for MPI_MAX_INFO_VAL characters and a terminator. */
bool collgpu_get_algorithm_hint(MPI_Comm comm, char* value);

/* Provided by letters.c: messages on MPI_COMM_WORLD that no receive of the application matches. */

/* In between, Open MPI's progress now and then calls collgpu_on_idle, and MPI_Finalize starts with
 * collgpu_on_finalize. */
void collgpu_open_post(void);
void collgpu_close_post(void);
/* The world rank from which one is waiting, or -1. */
int collgpu_find_letter(void);
/* Both give null if they fail. A `confirmed` send is complete only once its receive has begun. */
MPI_Request collgpu_receive_letter(void* data, size_t bytes, int from);
MPI_Request collgpu_send_letter(const void* data, size_t bytes, int to, bool confirmed);

/* Provided by handles.c. */

/* For any of Open MPI's objects, or null. */
void collgpu_retain(void* handle);
void collgpu_release(void* handle);

struct collgpu_type_facts {
  size_t size;
  ptrdiff_t extent;
  ptrdiff_t true_lower;
  ptrdiff_t true_upper;
  bool is_one_run;
};

struct collgpu_type_facts collgpu_get_type_facts(MPI_Datatype type);
/* Calls `add` for each contiguous run of one element. */
int collgpu_list_runs(MPI_Datatype type, void (*add)(void* list, ptrdiff_t offset, size_t bytes),
                      void* list);
/* Both have one count and one type. */
int collgpu_copy_on_host(const struct collgpu_buffer* from, const struct collgpu_buffer* to);

/* Stands in for an operator's own function: inout = in (op) inout. */
struct collgpu_combiner {
  void (*combine)(const struct collgpu_combiner* self, const void* in, void* inout, int count);
};

/* A predefined operator that uses `combiner` on `type`. Release it with free. */
MPI_Op collgpu_copy_op(MPI_Op op, MPI_Datatype type, const struct collgpu_combiner* combiner);

/* Null if there is no memory. It passes `state` to collgpu_on_start and collgpu_on_request_end. */
MPI_Request collgpu_new_request(MPI_Comm comm, bool persistent, void* state);
void collgpu_complete_request(MPI_Request request, int status);

/* For requests from collgpu_call_stock. Any thread may call the first, which only reads memory. */
bool collgpu_is_complete(MPI_Request request, int* status);
int collgpu_start_request(MPI_Request request);
void collgpu_free_request(MPI_Request request);
/* Whenever it completes, collgpu_on_stock_completion may give it an error. */
void collgpu_oversee_request(MPI_Request request);

/* Provided by entry_points.cpp. A module's `state` starts as null and belongs to those functions.
 */

int collgpu_on_call(struct collgpu_module* module, void** state, MPI_Comm comm,
                    const struct collgpu_call* call, enum collgpu_form form, MPI_Request* request);
void collgpu_on_communicator_start(MPI_Comm comm);
void collgpu_on_communicator_end(MPI_Comm comm, void* state);
/* Gives an MPI status. The communicator may have been freed. */
int collgpu_on_stock_completion(MPI_Comm comm);
void collgpu_on_start(void* request_state);
void collgpu_on_request_end(void* request_state);
int collgpu_on_progress(void);
int collgpu_on_network_progress(void);
int collgpu_on_idle(void);
void collgpu_on_finalize(void);
void collgpu_on_close(void);

#ifdef __cplusplus
}
#endif
