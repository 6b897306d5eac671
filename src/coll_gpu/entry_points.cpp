// What Open MPI calls, by way of ompi_glue.c. Exceptions end here, as messages and MPI errors.
#include "coll_gpu/parameters.h"
#include "coll_gpu/router.h"

#include <cstdio>

namespace collgpu::component {
namespace {

/// Made by the first call. If the application never finalizes, they are never destroyed: by the
/// time static objects are, CUDA may be gone.
std::mutex process_mutex;
engine::Process* process = nullptr;
Report* report = nullptr;

engine::Process& this_process() {
  const std::scoped_lock lock(process_mutex);
  if (process == nullptr) {
    const Parameters parameters = read_parameters();
    process = new engine::Process({
        .settings = parameters.settings,
        .job_ranks_on_node = collgpu_job_ranks_on_node(),
        .progress = collgpu_progress,
        .request_progress = collgpu_request_progress,
        .notice = [](const char* topic,
                     const std::string& cause) { collgpu_show_help(topic, cause.c_str()); },
    });
    const bool reports =
        parameters.report == 2 || (parameters.report == 1 && collgpu_world_rank() == 0);
    report = reports ? new Report : nullptr;
  }
  return *process;
}

int allreduce_and_report(Router& router, const Arguments& arguments) {
  Path path;
  const double start = PMPI_Wtime();
  const int status = router.allreduce(arguments, &path);
  const double seconds = PMPI_Wtime() - start;
  MPI_Count size = 0;
  PMPI_Type_size_x(arguments.type, &size);
  report->add("allreduce", std::move(path), static_cast<uint64_t>(size * arguments.count), seconds);
  return status;
}

} // namespace
} // namespace collgpu::component

using namespace collgpu::component;

int collgpu_on_allreduce(collgpu_module* module, void** state, MPI_Comm comm, const void* send,
                         void* receive, int count, MPI_Datatype type, MPI_Op op) {
  try {
    if (*state == nullptr) {
      *state = new Router(this_process(), module, comm);
    }
    Router& router = *static_cast<Router*>(*state);
    const Arguments arguments{send, receive, count, type, op};
    return report != nullptr ? allreduce_and_report(router, arguments)
                             : router.allreduce(arguments, nullptr);
  } catch (const BadParameter& error) {
    static std::once_flag shown;
    std::call_once(shown, collgpu_show_help, "bad-parameter", error.what());
    return MPI_ERR_ARG;
  } catch (const collgpu::engine::PeerFailed&) {
    // The rank where it began gives the cause, which a message from each of the others would bury.
    return MPI_ERR_OTHER;
  } catch (const std::exception& error) {
    collgpu_show_help("call-failed", error.what());
    return MPI_ERR_OTHER;
  }
}

void collgpu_on_communicator_end(void* state) { delete static_cast<Router*>(state); }

int collgpu_on_progress() { return static_cast<int>(process->progress()); }

void collgpu_on_close() {
  if (report != nullptr) {
    (void)std::fputs(report->table(collgpu_world_rank()).c_str(), stderr);
  }
  delete std::exchange(report, nullptr);
  delete std::exchange(process, nullptr);
}
