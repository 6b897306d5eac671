// Calls that are long enough for the copy kernel.
#include "tests/mpi/harness.h"

#include <array>

namespace collgpu::test {
namespace {

/// Around the lengths of a vector, a row and a piece. One block makes the whole call a long one.
int length_between(int from, int to, int round) {
  constexpr std::array kLengths{0, 1, 17, 31, 47, 511, 513, 545, 65535, 65536, 66065, 100'003};
  const bool is_long = from == 0 && to == size_of() - 1;
  return is_long ? static_cast<int>(33 * kMiB) + round
                 : kLengths[(from * size_of() + to + round) % kLengths.size()];
}

/// One rank's blocks, with gaps of any length between them.
struct RaggedBytes {
  RaggedBytes(bool are_sent, int round) {
    for (int peer = 0; peer < size_of(); ++peer) {
      const int from = are_sent ? rank_in() : peer;
      const int to = are_sent ? peer : rank_in();
      bytes.resize(bytes.size() + noise(peer, rank_in(), 2 * round + (are_sent ? 1 : 0)) % 600);
      // Or else a rank that has only short blocks would not offer its buffers for mapping.
      bytes.resize(bytes.size() + (peer == 1 ? kMiB : 0));
      starts.push_back(static_cast<int>(bytes.size()));
      counts.push_back(length_between(from, to, round));
      for (int i = 0; i < counts.back(); ++i) {
        bytes.push_back(static_cast<uint8_t>(1 + noise(i, from, to) % 255));
      }
    }
    bytes.push_back(0);
  }

  std::vector<uint8_t> bytes;
  std::vector<int> starts;
  std::vector<int> counts;
};

TEST(Alone, LongCopiesMayHaveBlocksOfAnyLengthAtAnyPlace) {
  for (int round = 0; round < 12; round += 4) {
    const RaggedBytes sent(true, round);
    const RaggedBytes expected(false, round);
    const std::vector<uint8_t> zeros(expected.bytes.size());
    const Buffer input(sent.bytes);
    const Buffer output(zeros);
    for (int call = 0; call < 3; ++call) { // The first may find the buffers too new to map.
      output.write(zeros);
      if (call < 2) {
        MPI_Alltoallv(input.data(), sent.counts.data(), sent.starts.data(), MPI_BYTE, output.data(),
                      expected.counts.data(), expected.starts.data(), MPI_BYTE, MPI_COMM_WORLD);
      } else {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ialltoallv(input.data(), sent.counts.data(), sent.starts.data(), MPI_BYTE,
                       output.data(), expected.counts.data(), expected.starts.data(), MPI_BYTE,
                       MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
      }
      EXPECT_TRUE(same(output.read(), expected.bytes)) << "round " << round << ", call " << call;
    }
  }
}

} // namespace
} // namespace collgpu::test
