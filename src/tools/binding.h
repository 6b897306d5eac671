// Puts a rank, before it starts, on its GPU and the cores and NICs nearest to that.
#pragma once

#include <string>

namespace collgpu::tools {

/// `wishes` lists some of gpu, cores and nics. Local rank r has visible GPU r modulo their number.
void bind_rank(const std::string& wishes);

} // namespace collgpu::tools
