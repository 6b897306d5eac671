#include "coll_gpu/errors.h"

#include "coll_gpu/glue/glue.h"
#include "engine/environment.h"

#include <mutex>

namespace collgpu::component {

void check(int status, const char* what) {
  if (status != MPI_SUCCESS) {
    throw std::runtime_error(std::string(what) + " failed with code " + std::to_string(status));
  }
}

int explain(const std::exception_ptr& failure, const std::string& call) {
  try {
    std::rethrow_exception(failure);
  } catch (const BadParameter& error) {
    static std::once_flag shown;
    std::call_once(shown, collgpu_show_help, "bad-parameter", nullptr, error.what());
    return MPI_ERR_ARG;
  } catch (const engine::PeerFailed&) {
    // The rank where it began gives the cause, which a message from each of the others would bury.
    return MPI_ERR_OTHER;
  } catch (const std::exception& error) {
    collgpu_show_help("call-failed", nullptr, (call + ": " + error.what()).c_str());
    return MPI_ERR_OTHER;
  }
}

bool began_here(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return dynamic_cast<const engine::PeerFailed*>(&error) == nullptr;
  }
}

void end_job(MPI_Comm comm, const std::exception_ptr& failure, const std::string& call) {
  const std::string cause = engine::failure_of([&] { std::rethrow_exception(failure); });
  collgpu_show_help("job-ended", nullptr, (call + ": " + cause).c_str());
  collgpu_abort(comm);
}

} // namespace collgpu::component
