// Failures on their way to becoming messages and MPI errors.
#pragma once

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

} // namespace collgpu::component
