#include "tests/unit/machines.h"

#include <gtest/gtest.h>

#include <sstream>

namespace collgpu::test {
namespace {

using namespace hier;

// Users keep these files: every later release must read this text as it stands.
const std::string kVersion1 = "coll-gpu-tuning 1\n"
                              "network-latency-us 2.5\n"
                              "lane-gbs 23.1\n"
                              "node-gbs 180\n"
                              "nodes 4\n"
                              "ranks 8\n"
                              "from-bytes 0 tree\n"
                              "from-bytes 4096 two_shot,ring\n"
                              "end\n";

Tuning parse(const std::string& text) {
  std::istringstream stream(text);
  return Tuning::parse(stream);
}

std::string complaint_about(const std::string& good, const std::string& bad) {
  std::string text = kVersion1;
  try {
    parse(text.replace(text.find(good), good.size(), bad));
    return "";
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

TEST(TuningFile, OfVersion1OpensWhole) {
  const Tuning tuning = parse(kVersion1);
  EXPECT_EQ(tuning.text(), kVersion1);
  Machine machine;
  tuning.apply_to(machine);
  EXPECT_EQ(machine.network.latency, 2.5);
  EXPECT_DOUBLE_EQ(machine.network.rate, 23100);
  EXPECT_EQ(machine.node_rate, 180e3);
}

TEST(TuningFile, ReadsAsEditorsSaveIt) {
  std::string text = "\xEF\xBB\xBF# ours\r\n\r\n";
  for (const char letter : kVersion1) {
    text += letter == '\n'  ? "  # why\r\n\r\n"
            : letter == ' ' ? "\t "
                            : std::string(1, static_cast<char>(std::toupper(letter)));
  }
  EXPECT_EQ(parse(text).text(), kVersion1);
}

TEST(TuningFile, ThatIsDamagedGivesLineAndCause) {
  EXPECT_EQ(complaint_about("23.1", "23,1"),
            "line 3: expected a number from 0.0001 to 1e+06, not \"23,1\"");
  EXPECT_EQ(complaint_about("2.5", "2.5 ms"), "line 2: unexpected \"ms\"");
  EXPECT_EQ(complaint_about("node-gbs", "nod-gbs"), "line 4: unknown entry \"nod-gbs\"");
  EXPECT_EQ(complaint_about("end\n", ""), "line 8: the file stops short of its last line, \"end\"");
  EXPECT_TRUE(complaint_about("tuning 1", "tuning 2").starts_with("line 1: a later release"));
  EXPECT_TRUE(complaint_about("tree", "shrub").starts_with("line 7: expected auto, one of"));
  EXPECT_TRUE(
      complaint_about("4096", "0").starts_with("line 8: expected a size that no other line has"));
  EXPECT_TRUE(complaint_about("ranks 8", "nodes 8").starts_with("line 6: \"nodes\" comes twice"));
  EXPECT_TRUE(complaint_about("180", "nan").starts_with("line 4: expected a number"));
}

TEST(TuningFile, SetsTheCrossoversForItsShapeUnlessTheUserForcesOne) {
  const auto chosen = [](int nodes, const char* forced, uint64_t bytes) {
    const Hierarchy hierarchy = cluster(nodes, 2);
    return Planner(hierarchy, Forced::parse(forced), engine::fits_kernel, {}, parse(kVersion1))
        .choose_network(bytes)
        .algorithm->name;
  };
  EXPECT_EQ(chosen(4, "auto", 16), "tree");
  EXPECT_EQ(chosen(4, "auto", 4096), "ring");
  EXPECT_EQ(chosen(4, "tree", 4096), "tree");
  EXPECT_EQ(chosen(8, "auto", 16), "recursive_doubling");
}

} // namespace
} // namespace collgpu::test
