// Any collective on a single node. With one lane it is one-shot: a copy fans out from its source,
// and a reduction runs at its destination. With several it is two-shot: every flow
// is cut into pieces that pass through different actors, which spreads the load over all links.
#include "hier/flows/route.h"

namespace collgpu::hier {
namespace {

std::vector<Flow> flows_of(const FlowJob& job) {
  const int root = job.shape.root;
  std::vector<Flow> flows;
  switch (job.shape.collective) {
  case Collective::bcast:
    return {{job.tile, {job.input(root)}, job.outputs(), root}};
  case Collective::allreduce:
  case Collective::reduce:
    return {{job.tile, job.inputs(), job.outputs(), root}};
  case Collective::reduce_local:
    return {{job.tile, {job.input(0), job.output(0)}, job.outputs(), 0}};
  case Collective::scan:
  case Collective::exscan:
    job.add_prefixes(flows, job.tile, {}, FlowJob::kHubIsDestination);
    return flows;
  case Collective::allgather:
    for (const int rank : first_ranks(job.group_size())) {
      flows.push_back(job.gathered(rank, job.input(rank), rank));
    }
    return flows;
  case Collective::reduce_scatter:
    for (const int rank : first_ranks(job.group_size())) {
      flows.push_back(job.scattered(rank, job.output(rank), rank));
    }
    return flows;
  default:
    return job.personal_flows();
  }
}

} // namespace

void write_within_node(const FlowJob& job) {
  const std::vector<Flow> flows = flows_of(job);
  std::vector<int> hubs = job.team.actors;
  if (job.lanes < job.team.size()) {
    hubs.erase(hubs.begin() + job.team.actor_of[job.shape.root]);
  }
  std::vector<Flow> pieces;
  for (int lane = 0; job.lanes > 1 && lane < job.lanes; ++lane) {
    for (Flow flow : flows) {
      flow.span = job.tile.piece(lane, job.lanes);
      flow.hub = hubs[lane];
      pieces.push_back(std::move(flow));
    }
  }
  job.courier.carry(job.lanes > 1 ? pieces : flows);
}

} // namespace collgpu::hier
