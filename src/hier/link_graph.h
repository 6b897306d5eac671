// What follows from the links between a node's GPUs.
#pragma once

#include "hier/topology.h"

namespace collgpu::hier {

/// Fills in `island_of` and `rings` from `gpu_of` and `links`. A link that works in only one
/// direction is dropped.
void lay_out(NodeGpus& gpus);

/// A node of H100-like GPUs with a rank on each, where all that the distances allow works.
NodeGpus model_node(const Topology& topology, Distance p2p_limit, Distance gpudirect_limit);

} // namespace collgpu::hier
