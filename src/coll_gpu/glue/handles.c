/* Open MPI's datatypes, operators and requests. */
#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/op/op.h"
#include "opal/datatype/opal_convertor.h"

#include "coll_gpu/glue/glue.h"

#include <stdatomic.h>

void collgpu_retain(void* handle) {
  if (handle != NULL) {
    OBJ_RETAIN(handle);
  }
}

void collgpu_release(void* handle) {
  if (handle != NULL) {
    OBJ_RELEASE(handle);
  }
}

/* Datatypes */

struct collgpu_type_facts collgpu_get_type_facts(MPI_Datatype type) {
  const opal_datatype_t* base = &type->super;
  return (struct collgpu_type_facts){.size = base->size,
                                     .extent = base->ub - base->lb,
                                     .true_lower = base->true_lb,
                                     .true_upper = base->true_ub,
                                     .is_one_run =
                                         opal_datatype_is_contiguous_memory_layout(base, 1) != 0};
}

int collgpu_list_runs(MPI_Datatype type, void (*add)(void* list, ptrdiff_t offset, size_t bytes),
                      void* list) {
  opal_convertor_t convertor;
  OBJ_CONSTRUCT(&convertor, opal_convertor_t);
  int status = opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, 1,
                                                        NULL, 0, &convertor);
  while (status == 0) {
    struct iovec runs[64];
    uint32_t found = sizeof runs / sizeof *runs;
    size_t bytes = 0;
    status = opal_convertor_raw(&convertor, runs, &found, &bytes);
    for (uint32_t i = 0; i < found; ++i) {
      add(list, (ptrdiff_t)runs[i].iov_base, runs[i].iov_len);
    }
  }
  OBJ_DESTRUCT(&convertor);
  return status < 0 ? status : OMPI_SUCCESS;
}

int collgpu_copy_on_host(const struct collgpu_buffer* from, const struct collgpu_buffer* to) {
  return ompi_datatype_sndrcv(from->data, from->count, from->type, (void*)to->data, to->count,
                              to->type);
}

/* Operators */

static void call_combiner(const void* in, void* inout, int* count, ompi_datatype_t** type,
                          ompi_op_base_module_t* module) {
  const struct collgpu_combiner* combiner = (const struct collgpu_combiner*)module;
  (void)type;
  combiner->combine(combiner, in, inout, *count);
}

/* A copy of the predefined operator, unlike a user's, leaves every component's choice of algorithm
 * as it is on the ranks that pass the original. */
MPI_Op collgpu_copy_op(MPI_Op op, MPI_Datatype type, const struct collgpu_combiner* combiner) {
  ompi_op_t* copy = malloc(sizeof *copy);
  if (copy != NULL) {
    const int slot = ompi_op_ddt_map[type->id];
    *copy = *op;
    copy->o_func.intrinsic.fns[slot] = call_combiner;
    copy->o_func.intrinsic.modules[slot] = (ompi_op_base_module_t*)combiner;
  }
  return copy;
}

/* Our requests */

typedef struct {
  ompi_coll_base_nbc_request_t super;
  /* Stored again before each completion, and loaded by the thread that goes on with the request.
   * Open MPI's completion alone does not order our writes before that thread's reads. */
  _Atomic(void*) state;
} collgpu_request_t;

static OBJ_CLASS_INSTANCE(collgpu_request_t, ompi_coll_base_nbc_request_t, NULL, NULL);

static int start_requests(size_t count, ompi_request_t** requests) {
  for (size_t i = 0; i < count; ++i) {
    if (!REQUEST_COMPLETE(requests[i])) {
      return MPI_ERR_REQUEST;
    }
    requests[i]->req_complete = REQUEST_PENDING;
    requests[i]->req_state = OMPI_REQUEST_ACTIVE;
    collgpu_on_start(((collgpu_request_t*)requests[i])->state);
  }
  return OMPI_SUCCESS;
}

static int free_request(ompi_request_t** handle) {
  collgpu_request_t* request = (collgpu_request_t*)*handle;
  if (!REQUEST_COMPLETE(*handle)) {
    return MPI_ERR_REQUEST;
  }
  collgpu_on_request_end(request->state);
  OMPI_REQUEST_FINI(*handle);
  OBJ_RELEASE(request);
  *handle = MPI_REQUEST_NULL;
  return OMPI_SUCCESS;
}

static int refuse_to_cancel(ompi_request_t* request, int flag) {
  (void)request;
  (void)flag;
  return MPI_ERR_REQUEST;
}

MPI_Request collgpu_new_request(MPI_Comm comm, bool persistent, void* state) {
  collgpu_request_t* made = OBJ_NEW(collgpu_request_t);
  if (made == NULL) {
    return NULL;
  }
  atomic_init(&made->state, state);
  ompi_request_t* request = &made->super.super;
  OMPI_REQUEST_INIT(request, persistent);
  request->req_type = OMPI_REQUEST_COLL;
  request->req_state = persistent ? OMPI_REQUEST_INACTIVE : OMPI_REQUEST_ACTIVE;
  request->req_status = ompi_status_empty;
  request->req_start = start_requests;
  request->req_free = free_request;
  request->req_cancel = refuse_to_cancel;
  request->req_mpi_object.comm = comm;
  return request;
}

/* Open MPI 4.1 gives the error of a collective's request to the handler of MPI_COMM_WORLD, and that
 * of a message to its own communicator's. It frees the request first. */
static void set_status(MPI_Request request, int status) {
  request->req_status.MPI_ERROR = status;
  if (status != MPI_SUCCESS) {
    request->req_type = OMPI_REQUEST_PML;
    collgpu_retain(request->req_mpi_object.comm);
  }
}

void collgpu_complete_request(MPI_Request request, int status) {
  collgpu_request_t* own = (collgpu_request_t*)request;
  set_status(request, status);
  atomic_store_explicit(&own->state, atomic_load(&own->state), memory_order_release);
  ompi_request_complete(request, true);
}

/* Other components' requests */

bool collgpu_is_complete(MPI_Request request, int* status) {
  if (!REQUEST_COMPLETE(request)) {
    return false;
  }
  opal_atomic_rmb();
  *status = request->req_status.MPI_ERROR;
  return true;
}

int collgpu_start_request(MPI_Request request) {
  /* One that has nothing to do is always complete. */
  return request->req_type == OMPI_REQUEST_NOOP ? MPI_SUCCESS : request->req_start(1, &request);
}

void collgpu_free_request(MPI_Request request) { ompi_request_free(&request); }

static int on_completion(ompi_request_t* request) {
  if (request->req_status.MPI_ERROR == MPI_SUCCESS) {
    set_status(request, collgpu_on_stock_completion(request->req_mpi_object.comm));
  }
  if (request->req_persistent) {
    request->req_complete_cb = on_completion;
  }
  return OMPI_SUCCESS;
}

/* Where MPI's bindings add a callback of their own, they call this one with its data in place of
 * the request. */
void collgpu_oversee_request(MPI_Request request) {
  const bool is_shared = request->req_type == OMPI_REQUEST_NOOP || request == &ompi_request_empty;
  if (!is_shared && request->req_complete_cb == NULL) {
    request->req_complete_cb_data = request;
    request->req_complete_cb = on_completion;
  }
}
