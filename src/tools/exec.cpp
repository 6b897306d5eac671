// collgpu exec: runs a program with the component.
#include "tools/commands.h"
#include "tools/component.h"

#include <unistd.h>

#include <cstring>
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

  point_at_component();
  execvp(*program, program);
  const int error = errno;
  std::cerr << "collgpu: cannot run " << *program << ": " << std::strerror(error) << '\n';
  return error == ENOENT ? 127 : 126; // As a shell does.
}

} // namespace collgpu::tools
