// collgpu exec: runs a program with the component.
#include "tools/binding.h"
#include "tools/commands.h"
#include "tools/component.h"

#include <unistd.h>

#include <cstring>
#include <iostream>

namespace collgpu::tools {

int run_exec(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "--help" || first == "-h") {
    std::cout
        << "Usage: mpirun [OPTIONS] collgpu exec [--bind WHAT] PROGRAM [ARGUMENTS...]\n\n"
           "Runs PROGRAM with Open MPI set to load the gpu coll component.\n\n"
           "  --bind gpu,cores,nics  any of these. Local ranks take the visible GPUs in turn.\n"
           "      gpu    make the rank's GPU device 0, for a program that chooses none\n"
           "      cores  keep to the cores nearest to it\n"
           "      nics   give UCX the NICs nearest to it\n";
    return 0;
  }
  char** program = argv + 1;
  if (first == "--bind" && argc > 2) {
    bind_rank(argv[2]);
    program += 2;
  }
  program += *program != nullptr && std::strcmp(*program, "--") == 0 ? 1 : 0;
  if (*program == nullptr) {
    throw UsageError("exec needs a program to run");
  }

  point_at_component();
  execvp(*program, program);
  const int error = errno;
  tell(std::string("collgpu: cannot run ") + *program + ": " + std::strerror(error));
  return error == ENOENT ? 127 : 126; // As a shell does.
}

} // namespace collgpu::tools
