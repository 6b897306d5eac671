// Proves a collective by running all its ranks' plans on symbols instead of numbers.
#pragma once

#include "hier/hierarchy.h"
#include "tests/unit/call_model.h"

#include <string>

namespace collgpu::test {

struct RankPlan {
  hier::Plan plan;
  bool uses_kernels;
  bool has_one_gpu = false; ///< On its node, so no link is crossed.
};

/// Gives the first fault, or nothing if all of this holds:
/// - every output byte is made of the same byte of the right input blocks, once each, and in an
///   allreduce by the same expression on all ranks, so they get the same bits;
/// - no rank waits forever, even if every send waits for its receive;
/// - accesses to the same byte are ordered by signals unless both read;
/// - nothing touches a rank's buffers or device scratch once its call has returned;
/// - operands stay within their tile or share, and steps within what the executor can run.
std::string find_fault(const hier::Hierarchy& hierarchy, const std::vector<RankPlan>& plans,
                       CallModel model);

} // namespace collgpu::test
