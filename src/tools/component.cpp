#include "tools/component.h"

#include <mpi.h>

#include <cstdlib>
#include <filesystem>

namespace collgpu::tools {

void point_at_component() {
  // Relative to this program, so that an installation can be moved.
  namespace fs = std::filesystem;
  const fs::path folder =
      (fs::read_symlink("/proc/self/exe").parent_path() / COLLGPU_BIN_TO_COMPONENT)
          .lexically_normal();
  if (!fs::exists(folder / "mca_coll_gpu.so")) {
    throw std::runtime_error("mca_coll_gpu.so is not in " + folder.string() + "; run make install");
  }
  const char* variable = "OMPI_MCA_mca_base_component_path";
  const char* others = std::getenv(variable);
  const std::string path =
      folder.string() + ':' +
      (others != nullptr && *others != '\0' ? others : "SYSTEM_DEFAULT:USER_DEFAULT");
  setenv(variable, path.c_str(), 1);
}

bool component_is_loaded() {
  // A component that is excluded or has declined leaves no parameters behind.
  int provided = 0;
  int index = 0;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
  int scope = 0;
  const bool found = MPI_T_cvar_get_index("coll_gpu_priority", &index) == MPI_SUCCESS &&
                     MPI_T_cvar_get_info(index, nullptr, nullptr, nullptr, nullptr, nullptr,
                                         nullptr, nullptr, nullptr, &scope) == MPI_SUCCESS;
  MPI_T_finalize();
  return found;
}

} // namespace collgpu::tools
