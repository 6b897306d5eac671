/* The MCA component, and the services of Open MPI that we use. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/op/op.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/proc.h"
#include "opal/util/show_help.h"

#include "coll_gpu/glue/glue.h"
#include "coll_gpu/glue/module.h"
#include "coll_gpu/glue/versions.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

OMPI_DECLSPEC extern const mca_coll_base_component_t mca_coll_gpu_component;

static struct collgpu_parameters parameters;

/* Services */

const struct collgpu_parameters* collgpu_get_parameters(void) { return &parameters; }

int collgpu_world_rank(void) { return (int)OPAL_PROC_MY_NAME.vpid; }

int collgpu_job_ranks_on_node(void) { return opal_process_info.num_local_peers + 1; }

void collgpu_progress(void) { opal_progress(); }

void collgpu_request_network_progress(void) {
  opal_progress_register_lp(collgpu_on_network_progress);
}

void collgpu_request_progress(void) { opal_progress_register(collgpu_on_progress); }

void collgpu_show_help(const char* topic, const char* host, const char* detail) {
  char here[OPAL_MAXHOSTNAMELEN] = "";
  gethostname(here, sizeof here - 1);
  /* opal_show_help relays through mpirun, which loses messages with some versions of PMIx. */
  static pthread_mutex_t parser = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&parser);
  char* text =
      opal_show_help_string("help-coll-gpu.txt", topic, true, host != NULL ? host : here, detail);
  pthread_mutex_unlock(&parser);
  (void)fprintf(stderr, "%s", text != NULL ? text : detail);
  free(text);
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

/* Its folder is installed beside the component, wherever that is. */
static void find_help_file(void) {
  Dl_info self;
  char* path = dladdr(&parameters, &self) != 0 ? strdup(self.dli_fname) : NULL;
  if (path != NULL) {
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/coll-gpu-help", dirname(path));
    opal_show_help_add_dir(folder);
  }
  free(path);
}

/* The rank comes from the launcher, since no structure of this Open MPI can be trusted. */
static void decline(const char* detail) {
  const char* rank = getenv("PMIX_RANK");
  if (rank == NULL || strcmp(rank, "0") == 0) {
    collgpu_show_help("other-open-mpi", NULL, detail);
  }
}

static bool version_differs(void) {
  const int ours[] = {OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION};
  int theirs[] = {0, 0, 0};
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
  int length = 0;
  PMPI_Get_library_version(text, &length);
  (void)sscanf(text, "Open MPI v%d.%d.%d", &theirs[0], &theirs[1], &theirs[2]);
  const bool differs = memcmp(ours, theirs, COLLGPU_EQUAL_VERSION_PARTS * sizeof *ours) != 0;
  if (differs) {
    (void)snprintf(text, sizeof text, "this is Open MPI %d.%d.%d, and that was %d.%d.%d", theirs[0],
                   theirs[1], theirs[2], ours[0], ours[1], ours[2]);
    decline(text);
  }
  return differs;
}

/* Open MPI calls this first, and drops a component of another series in silence after it. */
static int register_parameters(void) {
  find_help_file();
  if (version_differs()) {
    return OMPI_ERR_NOT_AVAILABLE;
  }
  parameters = (struct collgpu_parameters){.priority = 95,
                                           .algorithm = "auto",
                                           .report = "0",
                                           .timeout = "0",
                                           .watchdog = "0",
                                           .max_blocks = "0",
                                           .p2p_distance = "system",
                                           .gpudirect_distance = "bridge"};
  add_parameter("priority", MCA_BASE_VAR_TYPE_INT, &parameters.priority,
                "Priority among the coll components");
  add_parameter(
      "algorithm", MCA_BASE_VAR_TYPE_STRING, &parameters.algorithm,
      "auto; or one_for_all, one_shot, two_shot, gpu_ring or relay within a node; or ring, tree, "
      "recursive_doubling, pairwise or by_node between nodes; or one of each, joined by a comma");
  add_parameter("reproducible", MCA_BASE_VAR_TYPE_BOOL, &parameters.reproducible,
                "Make the bits of a reduction depend only on its inputs and the number of ranks");
  add_parameter("separate_gpus", MCA_BASE_VAR_TYPE_BOOL, &parameters.separate_gpus,
                "Make ranks that share a GPU under MPS run the code for one rank per GPU");
  add_parameter("host_buffers", MCA_BASE_VAR_TYPE_BOOL, &parameters.host_buffers,
                "Also serve communicators that never see a device buffer");
  add_parameter("report", MCA_BASE_VAR_TYPE_STRING, &parameters.report,
                "At finalize, list calls, bytes and time by path: 1 for rank 0, 2 for every rank");
  add_parameter("verbose", MCA_BASE_VAR_TYPE_BOOL, &parameters.verbose,
                "Print each communicator's nodes, GPUs and links, and each choice of algorithm");
  add_parameter("timeout", MCA_BASE_VAR_TYPE_STRING, &parameters.timeout,
                "Seconds after which a wait inside a collective becomes an MPI error; 0 for never");
  add_parameter(
      "watchdog", MCA_BASE_VAR_TYPE_STRING, &parameters.watchdog,
      "Seconds after which a collective names the ranks that it still waits for; 0 for never");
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

static int close_component(void) {
  opal_progress_unregister(collgpu_on_network_progress);
  opal_progress_unregister(collgpu_on_progress);
  collgpu_on_close();
  return OMPI_SUCCESS;
}

static bool size_differs(size_t ours, const opal_class_t* theirs) {
  if (ours != theirs->cls_sizeof) {
    char detail[128];
    (void)snprintf(detail, sizeof detail, "%s has %zu bytes here and had %zu in Open MPI %d.%d.%d",
                   theirs->cls_name, theirs->cls_sizeof, ours, OMPI_MAJOR_VERSION,
                   OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
    decline(detail);
  }
  return ours != theirs->cls_sizeof;
}

/* Open MPI's structures also change with its configure options. */
static int check_abi(bool progress_threads, bool mpi_threads) {
  (void)progress_threads;
  (void)mpi_threads;
#define SIZE_DIFFERS(TYPE) size_differs(sizeof(TYPE), OBJ_CLASS(TYPE))
  const bool differs = SIZE_DIFFERS(mca_coll_base_module_t) || SIZE_DIFFERS(ompi_communicator_t) ||
                       SIZE_DIFFERS(ompi_datatype_t) || SIZE_DIFFERS(ompi_op_t) ||
                       SIZE_DIFFERS(opal_convertor_t) || SIZE_DIFFERS(ompi_coll_base_nbc_request_t);
  return differs ? OMPI_ERR_NOT_SUPPORTED : OMPI_SUCCESS;
}

static mca_coll_base_module_t* offer_module(ompi_communicator_t* comm, int* priority) {
  /* Open MPI 5 drops the info keys that no component has read by now. */
  char hint[MPI_MAX_INFO_VAL + 1];
  collgpu_get_algorithm_hint(comm, hint);
  *priority = parameters.priority;
  return collgpu_new_module();
}

const mca_coll_base_component_t mca_coll_gpu_component = {
    .collm_version =
        {
            COLLGPU_COLL_VERSION,
            .mca_component_name = "gpu",
            MCA_BASE_MAKE_VERSION(component, COLLGPU_MAJOR, COLLGPU_MINOR, COLLGPU_PATCH),
            .mca_close_component = close_component,
            .mca_register_component_params = register_parameters,
        },
    .collm_init_query = check_abi,
    .collm_comm_query = offer_module,
};
