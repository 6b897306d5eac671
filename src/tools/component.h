// Getting Open MPI to load the component that is installed with this program.
#pragma once

namespace collgpu::tools {

/// Sets this process's own environment, which works under every launcher and packaging.
void point_at_component();

/// After MPI_Init.
bool component_is_loaded();

} // namespace collgpu::tools
