#include "kernels/embed.h"
#include "kernels/launch_writer.h"

COLLGPU_EMBED(collgpu_kernel_image, "src/kernels/kernel.fatbin");

namespace collgpu::kernels {

const void* kernel_image() { return collgpu_kernel_image; }

} // namespace collgpu::kernels
