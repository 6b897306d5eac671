// One collective call with random arguments, and a plain reference for its result.
#pragma once

#include "tests/mpi/harness.h"
#include "tests/mpi/reductions.h"
#include "tools/collectives.h"

#include <list>
#include <optional>
#include <random>

namespace collgpu::test {

using tools::Collective;
using tools::Form;

/// What all the ranks agree on. They draw the rest from `seed`, each for itself.
struct Terms {
  const Collective* collective;
  Form form = Form::blocking;
  MPI_Comm comm = MPI_COMM_WORLD;
  size_t count = 1000; ///< Of the longest block.
  int root = 0;
  bool in_place = false;
  const Reduction* reduction = reductions().data();
  bool derived_types = false;
  bool on_host = false;
  bool any_memory = false;
  bool unaligned = false;
  uint64_t seed = next_seed();
  bool shuns_managed = false;
};

inline constexpr std::array kForms{Form::blocking, Form::nonblocking, Form::persistent};

const Collective* collective_named(std::string_view name);
/// Makes the call, starts it and waits for it, as far as the form needs.
void complete(const Collective& collective, const tools::Arguments& arguments, Form form);
/// Four calls of each collective on host memory, after which its next three are staged.
void pass_early_votes(MPI_Comm comm, Form form);

/// Gives the same on all ranks.
struct Dice {
  explicit Dice(uint64_t seed) : random(seed) {}

  template <class List> auto pick(const List& list) { return list[random() % std::size(list)]; }
  bool one_in(uint64_t cases) { return random() % cases == 0; }
  Terms draw(MPI_Comm comm, Form form);

  std::mt19937_64 random;
};

class Trial {
public:
  explicit Trial(const Terms& terms);
  ~Trial();
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  /// Makes the call, or its request. The datatypes are freed at once, as MPI allows.
  void call();
  /// Gives the buffers the values of another round, for a persistent request.
  void refill();
  /// Checks every byte of both buffers.
  void check() const;
  /// For any form. False after an MPI error.
  [[nodiscard]] bool call_and_wait();
  /// All of it, that many times on the same buffers.
  void run(uint64_t calls = 1, const std::function<void()>& before_each = [] {});

  MPI_Request request = MPI_REQUEST_NULL;

private:
  /// A datatype, as the offsets of the units that it is made of.
  struct Type {
    MPI_Datatype handle;
    std::vector<size_t> offsets;
    size_t extent;
  };
  struct Block {
    const Type* type;
    size_t start;
    size_t units;

    [[nodiscard]] size_t offset_of(size_t unit) const {
      return start + unit / type->offsets.size() * type->extent +
             type->offsets[unit % type->offsets.size()];
    }
  };
  struct Side {
    std::vector<Block> blocks;
    std::vector<std::byte> before;
    std::vector<std::byte> after;
    std::optional<Buffer<std::byte>> memory;
  };

  [[nodiscard]] size_t units_between(int from, int to) const;
  const Type& draw_type();
  bool try_call();
  void free_types();
  void lay_out(Side& side, bool is_input, tools::BufferArguments& arguments);
  void make(int rank, int block, size_t unit, std::byte* to) const;
  void compute_images();
  [[nodiscard]] std::string description() const;

  Terms terms_;
  const Collective& collective_;
  int rank_;
  int ranks_;
  bool reduces_;
  size_t unit_bytes_;
  std::mt19937_64 own_;
  uint64_t round_ = 0;
  std::list<Type> types_;
  Side input_;
  Side output_;
  bool keeps_types_ = false;
  bool in_place_ = false; ///< On this rank.
  tools::Arguments arguments_;
};

} // namespace collgpu::test
