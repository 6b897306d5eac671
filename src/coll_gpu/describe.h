// MPI's datatypes and operators, as the kernels know them.
#pragma once

#include "kernels/layout.h"

#include <mpi.h>

namespace collgpu::component {

/// The operator is `none` for user operators, and for some of the types wider than a double.
kernels::Reduction describe(MPI_Datatype type, MPI_Op op);

/// The type must have data. The layout is valid until the type is destroyed.
const kernels::Layout* layout_of(MPI_Datatype type);

} // namespace collgpu::component
