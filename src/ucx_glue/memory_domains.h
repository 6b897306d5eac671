// What UCX's memory domains can register.
#pragma once

#include <string>

namespace collgpu::ucx {

/// Whether the RDMA device can register CUDA memory, by the peer-memory module or by dma-buf. That
/// UCP takes CUDA memory proves nothing, since it may copy it through the host.
bool registers_gpu_memory(const std::string& nic);

} // namespace collgpu::ucx
