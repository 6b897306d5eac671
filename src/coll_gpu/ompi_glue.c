/* The MCA component: all that touches Open MPI's internals, and nothing else. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/op/op.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/proc.h"
#include "opal/util/show_help.h"

#include "coll_gpu/ompi_glue.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct collgpu_module {
  mca_coll_base_module_t super;
  ompi_communicator_t* comm;
  mca_coll_base_module_allreduce_fn_t stock_allreduce;
  mca_coll_base_module_t* allreduce_module;
  mca_coll_base_module_allgather_fn_t stock_allgather;
  mca_coll_base_module_t* allgather_module;
  void* state;
};
typedef struct collgpu_module collgpu_module_t;

OMPI_MODULE_DECLSPEC extern const mca_coll_base_component_t mca_coll_gpu_component;

static struct collgpu_parameters parameters;
static int world_rank;
static bool progress_requested;

/* Services */

const struct collgpu_parameters* collgpu_get_parameters(void) { return &parameters; }

int collgpu_world_rank(void) { return world_rank; }

int collgpu_job_ranks_on_node(void) { return opal_process_info.num_local_peers + 1; }

bool collgpu_get_info(MPI_Comm comm, const char* key, char* value) {
  int found = 0;
  if (comm->super.s_info != NULL) {
    opal_info_get(comm->super.s_info, key, MPI_MAX_INFO_VAL, value, &found);
  }
  return found != 0;
}

void collgpu_progress(void) { opal_progress(); }

void collgpu_request_progress(void) {
  progress_requested = opal_progress_register_lp(collgpu_on_progress) == OPAL_SUCCESS;
}

void collgpu_show_help(const char* topic, const char* detail) {
  char host[OPAL_MAXHOSTNAMELEN] = "";
  gethostname(host, sizeof host - 1);
  /* opal_show_help relays through mpirun, which loses messages with some versions of PMIx. */
  char* text = opal_show_help_string("help-coll-gpu.txt", topic, true, host, detail);
  (void)fprintf(stderr, "%s", text != NULL ? text : detail);
  free(text);
}

static void call_combiner(const void* in, void* inout, int* count, ompi_datatype_t** type,
                          ompi_op_base_module_t* module) {
  const struct collgpu_combiner* combiner = (const struct collgpu_combiner*)module;
  (void)type;
  combiner->combine(combiner, in, inout, *count);
}

int collgpu_stock_allreduce(collgpu_module_t* module, const void* send, void* receive, int count,
                            MPI_Datatype type, MPI_Op op, const struct collgpu_combiner* combiner) {
  /* A copy of the predefined operator, unlike a user's, leaves every component's choice of
   * algorithm as it is on the ranks that pass the original. */
  ompi_op_t patched;
  if (combiner != NULL) {
    const int slot = ompi_op_ddt_map[type->id];
    patched = *op;
    patched.o_func.intrinsic.fns[slot] = call_combiner;
    patched.o_func.intrinsic.modules[slot] = (ompi_op_base_module_t*)combiner;
    op = &patched;
  }
  return module->stock_allreduce(send, receive, count, type, op, module->comm,
                                 module->allreduce_module);
}

int collgpu_stock_allgather(collgpu_module_t* module, const void* send, int bytes, void* receive) {
  return module->stock_allgather(send, bytes, MPI_BYTE, receive, bytes, MPI_BYTE, module->comm,
                                 module->allgather_module);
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

/* The module */

static void construct_module(collgpu_module_t* module) {
  module->allreduce_module = NULL;
  module->allgather_module = NULL;
  module->state = NULL;
}

static void destruct_module(collgpu_module_t* module) {
  collgpu_on_communicator_end(module->state);
  if (module->allreduce_module != NULL) {
    OBJ_RELEASE(module->allreduce_module);
    OBJ_RELEASE(module->allgather_module);
  }
}

static OBJ_CLASS_INSTANCE(collgpu_module_t, mca_coll_base_module_t, construct_module,
                          destruct_module);

static int allreduce(const void* send, void* receive, int count, ompi_datatype_t* type,
                     ompi_op_t* op, ompi_communicator_t* comm, mca_coll_base_module_t* base) {
  collgpu_module_t* module = (collgpu_module_t*)base;
  return collgpu_on_allreduce(module, &module->state, comm, send, receive, count, type, op);
}

/* Modules are enabled in rising priority, so the communicator now has the best of those below us.
 * Ranks must not communicate here. */
static int enable_module(mca_coll_base_module_t* base, ompi_communicator_t* comm) {
  collgpu_module_t* module = (collgpu_module_t*)base;
  const mca_coll_base_comm_coll_t* stock = comm->c_coll;
  if (stock->coll_allreduce == NULL || stock->coll_allgather == NULL) {
    if (comm == MPI_COMM_WORLD && ompi_comm_rank(comm) == 0) {
      collgpu_show_help("nothing-below", "");
    }
    return OMPI_ERR_NOT_FOUND;
  }
  module->comm = comm;
  module->stock_allreduce = stock->coll_allreduce;
  module->allreduce_module = stock->coll_allreduce_module;
  module->stock_allgather = stock->coll_allgather;
  module->allgather_module = stock->coll_allgather_module;
  OBJ_RETAIN(module->allreduce_module);
  OBJ_RETAIN(module->allgather_module);
  return OMPI_SUCCESS;
}

/* The component */

static void add_parameter(const char* name, mca_base_var_type_t type, void* storage,
                          const char* help) {
  if (mca_base_component_var_register(&mca_coll_gpu_component.collm_version, name, help, type, NULL,
                                      0, 0, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY,
                                      storage) < 0) {
    /* Were we to fail here, Open MPI would go on without us and crash on a device buffer. */
    parameters.unreadable = name;
  }
}

static int register_parameters(void) {
  parameters = (struct collgpu_parameters){.priority = 95,
                                           .algorithm = "auto",
                                           .report = "0",
                                           .timeout = "0",
                                           .max_blocks = "0",
                                           .p2p_distance = "system",
                                           .gpudirect_distance = "bridge"};
  add_parameter("priority", MCA_BASE_VAR_TYPE_INT, &parameters.priority,
                "Priority among the coll components");
  add_parameter(
      "algorithm", MCA_BASE_VAR_TYPE_STRING, &parameters.algorithm,
      "auto; or one_for_all, one_shot, two_shot or gpu_ring within a node; or ring, tree or "
      "recursive_doubling between nodes; or one of each, joined by a comma");
  add_parameter("separate_gpus", MCA_BASE_VAR_TYPE_BOOL, &parameters.separate_gpus,
                "Make ranks that share a GPU under MPS run the code for one rank per GPU");
  add_parameter("host_buffers", MCA_BASE_VAR_TYPE_BOOL, &parameters.host_buffers,
                "Also serve communicators that never see a device buffer");
  add_parameter("report", MCA_BASE_VAR_TYPE_STRING, &parameters.report,
                "At finalize, list calls, bytes and time by path: 1 for rank 0, 2 for every rank");
  add_parameter("timeout", MCA_BASE_VAR_TYPE_STRING, &parameters.timeout,
                "Seconds after which a wait inside a collective becomes an MPI error; 0 for never");
  add_parameter("max_blocks", MCA_BASE_VAR_TYPE_STRING, &parameters.max_blocks,
                "The most thread blocks that a kernel may have; 0 for no limit");
  add_parameter("p2p_distance", MCA_BASE_VAR_TYPE_STRING, &parameters.p2p_distance,
                "How far apart on PCIe GPUs may write to each other: none, switch, bridge, package "
                "or system");
  add_parameter("gpudirect_distance", MCA_BASE_VAR_TYPE_STRING, &parameters.gpudirect_distance,
                "How far a NIC may be from a GPU to reach its memory: none, switch, bridge, "
                "package or system; or any, to hand UCX device memory whatever the NICs");
  add_parameter("nics", MCA_BASE_VAR_TYPE_STRING, &parameters.nics,
                "The RDMA devices from which each GPU takes the nearest, joined by commas");
  add_parameter("topology_file", MCA_BASE_VAR_TYPE_STRING, &parameters.topology_file,
                "A file from collgpu info --dump, to use in place of the node's topology");
  add_parameter("tuning_file", MCA_BASE_VAR_TYPE_STRING, &parameters.tuning_file,
                "A file from collgpu tune");
  return OMPI_SUCCESS;
}

/* The help file is installed beside the component, wherever that is. */
static int open_component(void) {
  Dl_info self;
  char* path = dladdr(&parameters, &self) != 0 ? strdup(self.dli_fname) : NULL;
  if (path != NULL) {
    opal_show_help_add_dir(dirname(path));
  }
  free(path);
  return OMPI_SUCCESS;
}

static int close_component(void) {
  if (progress_requested) {
    opal_progress_unregister(collgpu_on_progress);
    progress_requested = false;
  }
  collgpu_on_close();
  return OMPI_SUCCESS;
}

static bool size_differs(size_t ours, const opal_class_t* theirs) {
  if (ours != theirs->cls_sizeof && opal_process_info.my_local_rank == 0) {
    char detail[128];
    (void)snprintf(detail, sizeof detail, "%s has %zu bytes here and had %zu in Open MPI %d.%d.%d",
                   theirs->cls_name, theirs->cls_sizeof, ours, OMPI_MAJOR_VERSION,
                   OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
    collgpu_show_help("other-open-mpi", detail);
  }
  return ours != theirs->cls_sizeof;
}

/* Open MPI's structures change with its version and its configure options, with no version bump. */
static int check_abi(bool progress_threads, bool mpi_threads) {
  (void)progress_threads;
  (void)mpi_threads;
#define SIZE_DIFFERS(TYPE) size_differs(sizeof(TYPE), OBJ_CLASS(TYPE))
  const bool differs = SIZE_DIFFERS(mca_coll_base_module_t) || SIZE_DIFFERS(ompi_communicator_t) ||
                       SIZE_DIFFERS(ompi_datatype_t) || SIZE_DIFFERS(ompi_op_t) ||
                       SIZE_DIFFERS(opal_convertor_t);
  return differs ? OMPI_ERR_NOT_SUPPORTED : OMPI_SUCCESS;
}

static mca_coll_base_module_t* offer_module(ompi_communicator_t* comm, int* priority) {
  if (comm == MPI_COMM_WORLD) {
    world_rank = ompi_comm_rank(comm);
  }
  collgpu_module_t* module = OBJ_NEW(collgpu_module_t);
  if (module == NULL) {
    return NULL;
  }
  *priority = parameters.priority;
  module->super.coll_module_enable = enable_module;
  module->super.coll_allreduce = allreduce;
  return &module->super;
}

const mca_coll_base_component_t mca_coll_gpu_component = {
    .collm_version =
        {
            MCA_COLL_BASE_VERSION_2_0_0,
            .mca_component_name = "gpu",
            MCA_BASE_MAKE_VERSION(component, COLLGPU_MAJOR, COLLGPU_MINOR, COLLGPU_PATCH),
            .mca_open_component = open_component,
            .mca_close_component = close_component,
            .mca_register_component_params = register_parameters,
        },
    .collm_init_query = check_abi,
    .collm_comm_query = offer_module,
};
