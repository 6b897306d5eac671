// The values of the MCA parameters, checked.
#pragma once

#include "coll_gpu/errors.h"
#include "engine/environment.h"

#include <mpi.h>

namespace collgpu::component {

struct Parameters {
  engine::Settings settings;
  int report = 0;
  int watchdog_seconds = 0;
  std::exception_ptr fault = nullptr; ///< A BadParameter. The defaults are then in force.
};

Parameters read_parameters();
/// From the communicator's info key coll_gpu_algorithm. Throws BadParameter.
std::optional<hier::Forced> read_algorithm_hint(MPI_Comm comm);

} // namespace collgpu::component
