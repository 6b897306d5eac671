/* Preloaded, this makes Open MPI look as if its communicators had been built larger. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

__attribute__((constructor)) static void grow(void) { ompi_communicator_t_class.cls_sizeof += 8; }
