/* Our module on a communicator: it takes the calls, and can pass them on. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

#include "coll_gpu/glue/glue.h"
#include "coll_gpu/glue/module.h"

struct collgpu_module {
  mca_coll_base_module_t super;
  ompi_communicator_t* comm;
  mca_coll_base_comm_coll_t stock;
  void* state;
};
typedef struct collgpu_module collgpu_module_t;

/* A signature lists the arguments before the communicator: F(type, part of collgpu_call, field). */
#define SEND(F) F(const void*, send, data)
#define RECEIVE(F) F(void*, receive, data)
#define COUNT(F, PART) F(int, PART, count) F(MPI_Datatype, PART, type)
#define COUNTS(F, PART)                                                                            \
  F(const int*, PART, counts) F(const int*, PART, displacements) F(MPI_Datatype, PART, type)
#define TYPES(F, PART, TYPE, FIELD)                                                                \
  F(const int*, PART, counts) F(const TYPE*, PART, FIELD) F(const MPI_Datatype*, PART, types)
#define OP(F) F(MPI_Op, with, op)
#define ROOT(F) F(int, with, root)

#define REDUCTION(F) SEND(F) RECEIVE(F) COUNT(F, receive) OP(F)
#define REDUCE(F) REDUCTION(F) ROOT(F)
#define REDUCE_SCATTER(F)                                                                          \
  SEND(F) RECEIVE(F) F(const int*, receive, counts) F(MPI_Datatype, receive, type) OP(F)
#define BCAST(F) RECEIVE(F) COUNT(F, receive) ROOT(F)
#define REGULAR(F) SEND(F) COUNT(F, send) RECEIVE(F) COUNT(F, receive)
#define ROOTED(F) REGULAR(F) ROOT(F)
#define ALLGATHERV(F) SEND(F) COUNT(F, send) RECEIVE(F) COUNTS(F, receive)
#define GATHERV(F) ALLGATHERV(F) ROOT(F)
#define SCATTERV(F) SEND(F) COUNTS(F, send) RECEIVE(F) COUNT(F, receive) ROOT(F)
#define ALLTOALLV(F) SEND(F) COUNTS(F, send) RECEIVE(F) COUNTS(F, receive)
#define ALLTOALLW(F)                                                                               \
  SEND(F) TYPES(F, send, int, displacements) RECEIVE(F) TYPES(F, receive, int, displacements)
#define NEIGHBOR_ALLTOALLW(F)                                                                      \
  SEND(F)                                                                                          \
  TYPES(F, send, MPI_Aint, wide_displacements)                                                     \
  RECEIVE(F) TYPES(F, receive, MPI_Aint, wide_displacements)
#define BARRIER(F)

#define PARAMETER(TYPE, PART, FIELD) TYPE PART##_##FIELD,
#define ASSIGNMENT(TYPE, PART, FIELD) call.PART.FIELD = PART##_##FIELD;
#define ARGUMENT(TYPE, PART, FIELD) (TYPE) call->PART.FIELD,

/* Calls that come in */

static int take(mca_coll_base_module_t* base, MPI_Comm comm, const struct collgpu_call* call,
                enum collgpu_form form, MPI_Request* request) {
  collgpu_module_t* module = (collgpu_module_t*)base;
  return collgpu_on_call(module, &module->state, comm, call, form, request);
}

/* An initialiser would clear the whole with a string instruction, which is slow to start. */
#define COLLECT(NAME, SIGNATURE)                                                                   \
  struct collgpu_call call;                                                                        \
  call.kind = collgpu_##NAME;                                                                      \
  call.send = call.receive = (struct collgpu_buffer){0};                                           \
  call.with = (struct collgpu_options){0};                                                         \
  SIGNATURE(ASSIGNMENT)

#define DEFINE_HOOKS(NAME, SIGNATURE)                                                              \
  static int NAME(SIGNATURE(PARAMETER) MPI_Comm comm, mca_coll_base_module_t* module) {            \
    COLLECT(NAME, SIGNATURE)                                                                       \
    return take(module, comm, &call, collgpu_blocking, NULL);                                      \
  }                                                                                                \
  static int i##NAME(SIGNATURE(PARAMETER) MPI_Comm comm, MPI_Request* request,                     \
                     mca_coll_base_module_t* module) {                                             \
    COLLECT(NAME, SIGNATURE)                                                                       \
    return take(module, comm, &call, collgpu_nonblocking, request);                                \
  }                                                                                                \
  static int NAME##_init(SIGNATURE(PARAMETER) MPI_Comm comm, MPI_Info info, MPI_Request* request,  \
                         mca_coll_base_module_t* module) {                                         \
    COLLECT(NAME, SIGNATURE)                                                                       \
    call.with.info = info;                                                                         \
    return take(module, comm, &call, collgpu_persistent, request);                                 \
  }
COLLGPU_COLLECTIVES(DEFINE_HOOKS)

static int reduce_local(REDUCTION(PARAMETER) mca_coll_base_module_t* module) {
  COLLECT(reduce_local, REDUCTION)
  return take(module, ((collgpu_module_t*)module)->comm, &call, collgpu_blocking, NULL);
}

/* Calls that go on */

int collgpu_call_stock(collgpu_module_t* module, const struct collgpu_call* call,
                       enum collgpu_form form, MPI_Request* request) {
  const mca_coll_base_comm_coll_t* stock = &module->stock;
#define STOCK(FUNCTION, ...) stock->coll_##FUNCTION(__VA_ARGS__ stock->coll_##FUNCTION##_module)
#define PASS_ON(NAME, SIGNATURE)                                                                   \
  case collgpu_##NAME:                                                                             \
    return form == collgpu_blocking ? STOCK(NAME, SIGNATURE(ARGUMENT) module->comm, )              \
           : form == collgpu_nonblocking                                                           \
               ? STOCK(i##NAME, SIGNATURE(ARGUMENT) module->comm, request, )                       \
               : STOCK(NAME##_init, SIGNATURE(ARGUMENT) module->comm, call->with.info, request, );
  switch (call->kind) {
    COLLGPU_COLLECTIVES(PASS_ON)
  default:
    return STOCK(reduce_local, REDUCTION(ARGUMENT));
  }
}

/* The module's life */

#define EACH_FORM(NAME, SIGNATURE) FUNCTION(NAME) FUNCTION(i##NAME) FUNCTION(NAME##_init)
#define EACH_FUNCTION COLLGPU_COLLECTIVES(EACH_FORM) FUNCTION(reduce_local)

static void construct_module(collgpu_module_t* module) {
  module->stock = (mca_coll_base_comm_coll_t){0};
  module->comm = NULL;
  module->state = NULL;
}

static void destruct_module(collgpu_module_t* module) {
  void* state = __atomic_load_n(&module->state, __ATOMIC_ACQUIRE);
  if (module->comm != NULL) {
    collgpu_on_communicator_end(module->comm, state);
  }
#define FUNCTION(NAME) collgpu_release(module->stock.coll_##NAME##_module);
  EACH_FUNCTION
#undef FUNCTION
}

static OBJ_CLASS_INSTANCE(collgpu_module_t, mca_coll_base_module_t, construct_module,
                          destruct_module);

/* Modules are enabled in rising priority, so the communicator now has the best of those below us.
 * Ranks must not communicate here. */
static int enable_module(mca_coll_base_module_t* base, ompi_communicator_t* comm) {
  collgpu_module_t* module = (collgpu_module_t*)base;
  const mca_coll_base_comm_coll_t* stock = comm->c_coll;
  if (stock->coll_allreduce == NULL || stock->coll_allgather == NULL ||
      stock->coll_iallreduce == NULL || stock->coll_iallgather == NULL) {
    if (comm == MPI_COMM_WORLD && ompi_comm_rank(comm) == 0) {
      collgpu_show_help("nothing-below", NULL, "");
    }
    return OMPI_ERR_NOT_FOUND;
  }
  module->comm = comm;
  module->stock = *stock;
  collgpu_on_communicator_start(comm);
#define FUNCTION(NAME)                                                                             \
  collgpu_retain(stock->coll_##NAME##_module);                                                     \
  base->coll_##NAME = stock->coll_##NAME != NULL ? NAME : NULL;
  EACH_FUNCTION
#undef FUNCTION
  /* It has no buffers. Its other forms pass through us only to keep their place in the order. */
  base->coll_barrier = NULL;
  if (comm != MPI_COMM_SELF) { /* MPI_Reduce_local comes through no other. */
    base->coll_reduce_local = NULL;
  }
  /* Any thread's progress may be making the communicator, and each use starts by loading this. */
  __atomic_store_n(&module->state, NULL, __ATOMIC_RELEASE);
  return OMPI_SUCCESS;
}

mca_coll_base_module_t* collgpu_new_module(void) {
  collgpu_module_t* module = OBJ_NEW(collgpu_module_t);
  if (module == NULL) {
    return NULL;
  }
  module->super.coll_module_enable = enable_module;
  return &module->super;
}
