/* Our own messages, through Open MPI's point-to-point layer. */
#include "ompi_config.h"

#include "ompi/attribute/attribute.h"
#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/pml.h"
#include "opal/runtime/opal_progress.h"

#include "coll_gpu/glue/glue.h"

/* MPI_ANY_TAG matches no negative tag, and Open MPI's own collectives use those from -10 down. */
enum { letter_tag = -5 };

static int on_finalize(MPI_Comm comm, int key, void* value, void* state) {
  (void)comm;
  (void)key;
  (void)value;
  (void)state;
  collgpu_on_finalize();
  return MPI_SUCCESS;
}

void collgpu_open_post(void) {
  opal_progress_register_lp(collgpu_on_idle);

  /* MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF, the oldest last. */
  const ompi_attribute_fn_ptr_union_t copy = {.attr_communicator_copy_fn =
                                                  (void*)MPI_COMM_NULL_COPY_FN};
  const ompi_attribute_fn_ptr_union_t remove = {.attr_communicator_delete_fn = on_finalize};
  int key = 0;
  if (ompi_attr_create_keyval(COMM_ATTR, copy, remove, &key, NULL, 0, NULL) == OMPI_SUCCESS) {
    ompi_attr_set_c(COMM_ATTR, MPI_COMM_SELF, &MPI_COMM_SELF->c_keyhash, key, NULL, false);
    ompi_attr_free_keyval(COMM_ATTR, &key, false);
  }
}

void collgpu_close_post(void) { opal_progress_unregister(collgpu_on_idle); }

int collgpu_find_letter(void) {
  int found = 0;
  ompi_status_public_t status;
  const int error =
      MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, letter_tag, MPI_COMM_WORLD, &found, &status));
  return error == OMPI_SUCCESS && found != 0 ? status.MPI_SOURCE : -1;
}

MPI_Request collgpu_receive_letter(void* data, size_t bytes, int from) {
  MPI_Request request = NULL;
  const int error =
      MCA_PML_CALL(irecv(data, bytes, MPI_BYTE, from, letter_tag, MPI_COMM_WORLD, &request));
  return error == OMPI_SUCCESS ? request : NULL;
}

MPI_Request collgpu_send_letter(const void* data, size_t bytes, int to, bool confirmed) {
  const mca_pml_base_send_mode_t mode =
      confirmed ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD;
  MPI_Request request = NULL;
  const int error =
      MCA_PML_CALL(isend(data, bytes, MPI_BYTE, to, letter_tag, mode, MPI_COMM_WORLD, &request));
  return error == OMPI_SUCCESS ? request : NULL;
}
