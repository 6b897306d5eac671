// collgpu exec: points Open MPI at the component from inside each rank's own environment, which
// works under every launcher and packaging.
#include "tools/commands.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

namespace collgpu::tools {

int run_exec(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "--help" || first == "-h") {
    std::cout << "Usage: mpirun [OPTIONS] collgpu exec PROGRAM [ARGUMENTS...]\n\n"
                 "Runs PROGRAM with Open MPI set to load the gpu coll component.\n";
    return 0;
  }
  char** program = argv + (first == "--" ? 2 : 1);
  if (*program == nullptr) {
    throw UsageError("exec needs a program to run");
  }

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

  execvp(*program, program);
  const int error = errno;
  std::cerr << "collgpu: cannot run " << *program << ": " << std::strerror(error) << '\n';
  return error == ENOENT ? 127 : 126; // As a shell does.
}

} // namespace collgpu::tools
