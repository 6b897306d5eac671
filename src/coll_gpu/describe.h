// MPI's datatypes and operators, as the kernels know them.
#pragma once

#include "kernels/reduction.h"

#include <mpi.h>

#include <optional>

namespace collgpu::component {

/// Nothing for derived types, user operators, pairs and floats wider than a double.
std::optional<kernels::Reduction> describe(MPI_Datatype type, MPI_Op op);

} // namespace collgpu::component
