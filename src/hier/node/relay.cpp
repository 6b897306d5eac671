// For ranks that take turns on one GPU and cannot map each other's buffers, so that every launch
// costs a context switch. A running total passes from rank to rank, and then each fetches it. It
// is spread over the scratch of them all, which makes for few rounds.
#include "hier/algorithm.h"

namespace collgpu::hier {

void write_relay(ProgramBuilder& program, const Job& job) {
  enum { kAdded = 1, kFetched };
  const std::vector<int> everyone = first_ranks(job.node_size());
  const int me = job.me;
  const int last = everyone.back();
  const Operand input{Buffer::input, me};
  const Operand output{Buffer::output, me};
  const auto piece = [&](int holder) { return job.tile().piece(holder, job.node_size()); };
  const auto total = [&](int holder) { return job.slot(piece(holder), holder, 0, 0); };

  if (me != 0) {
    program.wait(std::array{me - 1}, kAdded);
  }
  for (const int holder : everyone) {
    program.move(piece(holder), me == 0 ? Operands{input} : Operands{total(holder), input},
                 me == last ? Operands{total(holder), output} : Operands{total(holder)});
  }
  program.signal(me == last ? everyone : std::vector{me + 1}, kAdded);
  if (me != last) {
    program.wait(std::array{last}, kAdded);
    for (const int holder : everyone) {
      program.copy(piece(holder), total(holder), output);
    }
  }
  program.barrier(everyone, kFetched);
}

} // namespace collgpu::hier
