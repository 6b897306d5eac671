/* For the C files only. */
#pragma once

#include "ompi/mca/coll/coll.h"

mca_coll_base_module_t* collgpu_new_module(void);
