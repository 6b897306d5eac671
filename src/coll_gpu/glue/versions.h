/* Every difference between Open MPI 4.1 and 5.0. For the C files only. */
#pragma once

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "opal/util/info.h"

#include <stdio.h>

#if OMPI_MAJOR_VERSION == 4

#define COLLGPU_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
/* Its structures have kept their layout from release to release, given the same options. */
#define COLLGPU_EQUAL_VERSION_PARTS 2

static inline uint32_t context_of(MPI_Comm comm) { return ompi_comm_get_cid(comm); }
static inline bool context_is_common(MPI_Comm comm) { return comm != NULL; }

static inline bool read_info(opal_info_t* info, const char* key, char* value) {
  int found = 0;
  opal_info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
  return found != 0;
}

#else

#define COLLGPU_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define COLLGPU_EQUAL_VERSION_PARTS 3

static inline uint32_t context_of(MPI_Comm comm) { return ompi_comm_get_local_cid(comm); }
/* Not in a communicator that comes from an MPI session. */
static inline bool context_is_common(MPI_Comm comm) { return OMPI_COMM_IS_GLOBAL_INDEX(comm) != 0; }

static inline bool read_info(opal_info_t* info, const char* key, char* value) {
  int found = 0;
  opal_cstring_t* text = NULL;
  opal_info_get(info, key, &text, &found);
  if (found != 0) {
    (void)snprintf(value, MPI_MAX_INFO_VAL + 1, "%s", text->string);
    OBJ_RELEASE(text);
  }
  return found != 0;
}

#endif
