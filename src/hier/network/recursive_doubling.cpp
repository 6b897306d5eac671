// Nodes swap the whole lane with partners at doubling distances: the fewest hops.
#include "hier/algorithm.h"

#include <bit>

namespace collgpu::hier {

void write_recursive_doubling(ProgramBuilder& program, const Lane& lane) {
  // Beyond a power of two, the first nodes pair up and the odd one of each pair stands for both.
  const auto players = static_cast<int>(std::bit_floor(unsigned(lane.nodes())));
  const int pairs = lane.nodes() - players;
  const bool paired = lane.node < 2 * pairs;

  if (paired && lane.node % 2 == 0) {
    program.send(lane.span, lane.data, lane.peer(lane.node + 1));
    program.join();
    program.receive(lane.span, lane.data, lane.peer(lane.node + 1));
    program.join();
    return;
  }

  // The lower node's data is always on the left, so both partners get the same bits.
  const auto take_from = [&](int other) {
    program.receive(lane.span, lane.spare, lane.peer(other));
    program.join();
    if (other < lane.node) {
      program.reduce(lane.span, {lane.spare, lane.data}, lane.data);
    } else {
      program.reduce(lane.span, {lane.data, lane.spare}, lane.data);
    }
    program.join();
  };

  if (paired) {
    take_from(lane.node - 1);
  }
  const int me = paired ? lane.node / 2 : lane.node - pairs;
  for (int distance = 1; distance < players; distance *= 2) {
    const int player = me ^ distance;
    const int partner = player < pairs ? 2 * player + 1 : player + pairs;
    program.send(lane.span, lane.data, lane.peer(partner));
    take_from(partner);
  }
  if (paired) {
    program.send(lane.span, lane.data, lane.peer(lane.node - 1));
    program.join();
  }
}

} // namespace collgpu::hier
