// Failures on their way to becoming messages and MPI errors.
#pragma once

#include <mpi.h>

#include <stdexcept>
#include <string>

namespace collgpu::component {

class BadParameter : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Throws unless `status` is MPI_SUCCESS.
void check(int status, const char* what);

/// Tells the user the cause, and gives the MPI error. `call` is as in the report.
int explain(const std::exception_ptr& failure, const std::string& call);

[[nodiscard]] bool began_here(const std::exception_ptr& failure);

/// The last resort, for a rank that can neither take part in a call nor tell the others so.
void end_job(MPI_Comm comm, const std::exception_ptr& failure, const std::string& call);

} // namespace collgpu::component
