// What processes share is private to their user, and what a peer says about it is checked.
#include "engine/importer.h"
#include "engine/segment.h"
#include "engine/tags.h"

#include <gtest/gtest.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <list>
#include <set>

namespace collgpu::test {
namespace {

using namespace engine;

shmid_ds status_of(const Segment& segment) {
  shmid_ds status{};
  shmctl(segment.id(), IPC_STAT, &status);
  return status;
}

TEST(Segment, IsPrivateHasNoNameAndEndsWithItsLastUser) {
  std::optional segment = Segment::create(100);
  const int id = segment->id();
  EXPECT_EQ(status_of(*segment).shm_perm.mode, SHM_DEST | 0600);
  EXPECT_EQ(status_of(*segment).shm_perm.__key, IPC_PRIVATE);
  EXPECT_TRUE(Segment::exists(id));
  segment.reset();
  EXPECT_FALSE(Segment::exists(id));
}

TEST(Segment, IsNotKeptAliveByAChild) {
  const Segment segment = Segment::create(100);
  const pid_t child = fork();
  if (child == 0) {
    _exit(static_cast<int>(status_of(segment).shm_nattch));
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 1);
}

TEST(Segment, OfAPeerIsRefusedIfItHasAnotherSizeOrIsOpenToOthers) {
  const Segment segment = Segment::create(100);
  Segments known;
  EXPECT_THROW(Segment::attach(segment.id(), 101), std::runtime_error);
  EXPECT_EQ(known.attach(segment.id(), 100).id(), segment.id());
  EXPECT_THROW(known.attach(segment.id(), 4096), std::runtime_error);

  shmid_ds status = status_of(segment);
  status.shm_perm.mode = 0660;
  shmctl(segment.id(), IPC_SET, &status);
  EXPECT_THROW(Segment::attach(segment.id(), 100), std::runtime_error);
}

TEST(Part, SharesASegmentWithoutOverlapping) {
  Segments segments;
  std::list<Part> parts;
  std::set<int> ids;
  for (const size_t bytes : {1000, 3000, 100'000, 1000, 64, 64'000, 3000}) {
    const Part& part = parts.emplace_back(segments.create_part(bytes));
    ids.insert(part.place.id);
    EXPECT_EQ(std::count(part.data<char>(), part.data<char>() + bytes, 0), bytes);
    std::fill_n(part.data<char>(), bytes, 1);
    EXPECT_EQ(Part::attach(part.place, bytes).data<char>()[bytes - 1], 1);
  }
  EXPECT_EQ(ids.size(), 4);
}

TEST(Part, OfAPeerIsRefusedIfItLiesOutsideItsSegment) {
  Segments segments;
  const Part part = segments.create_part(1000);
  for (const uint32_t offset : {part.place.offset + 64, ~uint32_t{63}, uint32_t{1}}) {
    EXPECT_THROW(Part::attach({part.place.id, offset}, 1000), std::runtime_error);
  }
}

TEST(Importer, RefusesABufferThatLiesOutsideItsAllocation) {
  const auto table = std::make_unique<ExportTable>();
  table->entries[0].size = 1000;
  Importer importer(*table);
  EXPECT_THROW(importer.map(nullptr, *table, {.offset = 1}, 1000), std::runtime_error);
  EXPECT_THROW(importer.map(nullptr, *table, {.offset = 1}, ~uint64_t{0}), std::runtime_error);
  EXPECT_THROW(importer.map(nullptr, *table, {.entry = 256}, 1), std::out_of_range);
}

TEST(TagSpaces, GoRoundPastThoseInUse) {
  TagSpaces spaces;
  const TagSpaces::Space kept = spaces.take();
  for (int taken = 0; taken < 2 << Tag::kSpaceBits; ++taken) {
    const TagSpaces::Space space = spaces.take();
    ASSERT_NE(*space, *kept);
    ASSERT_LT(*space, 1U << Tag::kSpaceBits);
  }
}

} // namespace
} // namespace collgpu::test
