#include "tests/mpi/trial.h"

#include <cstring>
#include <numeric>
#include <sstream>

namespace collgpu::test {
namespace {

using Blocks = Collective::Blocks;
using Varies = Collective::Varies;

/// With derived types, every block is a whole number of these.
constexpr size_t kUnitsPerType = 6;

} // namespace

const Collective* collective_named(std::string_view name) {
  const auto all = tools::collectives();
  return &*std::find_if(all.begin(), all.end(), [&](auto& row) { return row.name == name; });
}

Terms Dice::draw(MPI_Comm comm, Form form) {
  // Nothing, primes, and either side of a vector, a row, a slice and a tile.
  constexpr std::array<size_t, 16> kCounts{0,   1,   2,   3,   4,    5,    13,   97,
                                           127, 128, 129, 513, 1021, 4096, 8191, 16385};
  return {.collective = &tools::collectives()[random() % tools::collectives().size()],
          .form = form,
          .comm = comm,
          .count = one_in(25) ? 70'001 : pick(kCounts),
          .root = static_cast<int>(random() % size_of(comm)),
          .in_place = one_in(3),
          .reduction = &reductions()[random() % reductions().size()],
          .derived_types = one_in(3),
          .any_memory = one_in(4),
          .unaligned = one_in(3),
          .seed = random() % (1 << 20)};
}

void complete(const Collective& collective, const tools::Arguments& arguments, Form form) {
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_EQ(collective.call(arguments, form, &request), MPI_SUCCESS);
  if (form == Form::persistent) {
    MPI_Start(&request);
  }
  EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  if (form == Form::persistent) {
    MPI_Request_free(&request);
  }
}

void pass_early_votes(MPI_Comm comm, Form form) {
  for (const Collective& collective : tools::collectives()) {
    for (int call = 1; call <= 4; ++call) {
      Trial({.collective = &collective,
             .form = form,
             .comm = comm,
             .count = 8,
             .on_host = true,
             .seed = 2})
          .run();
    }
  }
}

Trial::Trial(const Terms& terms)
    : terms_(terms), collective_(*terms.collective), rank_(rank_in(terms.comm)),
      ranks_(size_of(terms.comm)), reduces_(collective_.sum != Collective::Sum::none),
      unit_bytes_(reduces_              ? terms.reduction->extent
                  : terms.seed % 3 == 0 ? 1
                                        : sizeof(int)),
      own_(noise(0, rank_, terms.seed)) {
  terms_.root = collective_.has_root() ? terms.root : 0;
  terms_.derived_types &= !reduces_;
  arguments_.op = terms.reduction->op;
  arguments_.root = terms_.root;
  arguments_.comm = terms.comm;
  lay_out(input_, true, arguments_.send);
  lay_out(output_, false, arguments_.receive);

  const bool broadcasts = collective_.output == Blocks::one_off_root;
  const bool scatters = collective_.input == Blocks::per_rank_at_root;
  in_place_ = (terms.in_place || broadcasts) && (!collective_.has_root() || rank_ == terms_.root);
  if (in_place_ && scatters) {
    output_.blocks.clear();
  } else if (in_place_ && (reduces_ || broadcasts)) {
    output_.before = std::exchange(input_.before, {});
    arguments_.receive = arguments_.send;
  } else if (in_place_) {
    input_.blocks = Collective::is_per_rank(collective_.input) ? output_.blocks
                                                               : std::vector{output_.blocks[rank_]};
  }

  compute_images();
  for (Side* side : {&input_, &output_}) {
    constexpr std::array kKinds{Memory::device, Memory::device, Memory::device, Memory::host,
                                Memory::pool,   Memory::vmm,    Memory::managed};
    Place place{terms.on_host ? Memory::host : usual_memory(), terms.unaligned ? own_() % 17 : 0};
    if (terms.any_memory && place.memory != Memory::host) {
      place.memory = kKinds[own_() % (kKinds.size() - (terms.shuns_managed ? 1 : 0))];
    }
    side->memory.emplace(side->before, place);
  }
  arguments_.send.data = in_place_ && !scatters ? MPI_IN_PLACE : input_.memory->data();
  arguments_.receive.data = in_place_ && scatters ? MPI_IN_PLACE : output_.memory->data();
}

Trial::~Trial() {
  if (request != MPI_REQUEST_NULL) {
    MPI_Request_free(&request);
  }
  free_types();
}

size_t Trial::units_between(int from, int to) const {
  size_t count = terms_.count;
  if (collective_.varies != Varies::nothing) {
    // A block that all ranks get, or all add to, has one length. Others are symmetric, for in
    // place.
    from = reduces_ ? to : from;
    to = collective_.input == Blocks::one && collective_.output == Blocks::per_rank ? from : to;
    const uint64_t bits = noise(std::min(from, to), std::max(from, to), terms_.seed);
    count = bits % 4 == 0 ? 0 : bits % 4 == 1 ? count : (bits >> 8) % (count + 1);
  }
  return terms_.derived_types ? (count + kUnitsPerType - 1) / kUnitsPerType * kUnitsPerType : count;
}

const Trial::Type& Trial::draw_type() {
  MPI_Datatype unit = reduces_ ? terms_.reduction->type : unit_bytes_ == 1 ? MPI_BYTE : MPI_INT;
  Type type{unit, {0}, 1};
  switch (terms_.derived_types ? own_() % 6 : 0) {
  case 1:
    MPI_Type_create_resized(unit, 0, static_cast<MPI_Aint>(2 * unit_bytes_), &type.handle);
    type.extent = 2;
    break;
  case 2:
    MPI_Type_contiguous(kUnitsPerType, unit, &type.handle);
    type = {type.handle, {0, 1, 2, 3, 4, 5}, 6};
    break;
  case 3:
    MPI_Type_vector(3, 2, 4, unit, &type.handle);
    type = {type.handle, {0, 1, 4, 5, 8, 9}, 10};
    break;
  case 4:
    MPI_Type_indexed(3, std::array{1, 3, 2}.data(), std::array{8, 0, 5}.data(), unit, &type.handle);
    type = {type.handle, {8, 0, 1, 2, 5, 6}, 9};
    break;
  case 5:
    MPI_Type_create_subarray(2, std::array{3, 5}.data(), std::array{2, 3}.data(),
                             std::array{1, 1}.data(), MPI_ORDER_C, unit, &type.handle);
    type = {type.handle, {6, 7, 8, 11, 12, 13}, 15};
    break;
  default:
    break;
  }
  if (type.handle != unit) {
    MPI_Type_commit(&type.handle);
  }
  for (size_t& offset : type.offsets) {
    offset *= unit_bytes_;
  }
  type.extent *= unit_bytes_;
  return types_.emplace_back(type);
}

void Trial::lay_out(Side& side, bool is_input, tools::BufferArguments& arguments) {
  const Blocks kind = is_input ? collective_.input : collective_.output;
  const int count = Collective::count(kind, rank_, ranks_, terms_.root);
  const bool has_places = collective_.varies != Varies::nothing && !reduces_ && count > 1;
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (has_places) {
    std::shuffle(order.begin(), order.end(), own_);
  }

  const Type* type = &draw_type();
  const size_t entries = std::max(count, 1);
  arguments = {nullptr, std::vector<int>(entries), std::vector<int>(entries),
               std::vector(entries, type->handle)};
  side.blocks.resize(count);
  size_t end = 0;
  for (const int index : order) {
    const int other = Collective::is_per_rank(kind) ? index : terms_.root;
    const size_t units = is_input ? units_between(rank_, other) : units_between(other, rank_);
    type = collective_.varies == Varies::types ? &draw_type() : type;
    end += has_places ? own_() % 3 * type->extent : 0;
    side.blocks[index] = {type, end, units};
    arguments.counts[index] = static_cast<int>(units / type->offsets.size());
    arguments.displacements[index] =
        static_cast<int>(collective_.varies == Varies::types ? end : end / type->extent);
    arguments.types[index] = type->handle;
    end += arguments.counts[index] * type->extent;
  }
  side.before.resize(end);
}

void Trial::make(int rank, int block, size_t unit, std::byte* to) const {
  const uint64_t bits = noise(unit, rank * ranks_ + block, terms_.seed + round_);
  if (reduces_) {
    terms_.reduction->make(bits, to);
  } else {
    std::memcpy(to, &bits, unit_bytes_);
  }
}

void Trial::compute_images() {
  for (Side* side : {&input_, &output_}) {
    for (size_t at = 0; at < side->before.size(); ++at) {
      side->before[at] = static_cast<std::byte>(at * 7 + rank_ + (side == &input_ ? 64 : 128));
    }
  }
  Side& holder = in_place_ && collective_.input != Blocks::per_rank_at_root ? output_ : input_;
  for (int index = 0; const Block& block : input_.blocks) {
    for (size_t unit = 0; unit < block.units; ++unit) {
      make(rank_, index, unit, &holder.before[block.offset_of(unit)]);
    }
    ++index;
  }

  input_.after = input_.before;
  output_.after = output_.before;
  std::array<std::byte, 16> next{};
  for (int index = 0; const Block& block : output_.blocks) {
    const auto [first, end] = collective_.sources(rank_, index++, ranks_, terms_.root);
    for (size_t unit = 0; first < end && unit < block.units; ++unit) {
      std::byte* result = &output_.after[block.offset_of(unit)];
      make(first, collective_.source_block(rank_), unit, result);
      for (int source = first + 1; source < end; ++source) {
        make(source, collective_.source_block(rank_), unit, next.data());
        terms_.reduction->fold(result, next.data());
      }
    }
  }
}

void Trial::call() { EXPECT_TRUE(try_call()) << description(); }

bool Trial::try_call() {
  const int status = collective_.call(arguments_, terms_.form, &request);
  // Open MPI's own persistent requests, which serve calls without data on a GPU, do not hold on to
  // their datatypes.
  if (terms_.form != Form::persistent
          ? !keeps_types_
          : collective_.varies == Varies::nothing && terms_.count != 0 && !terms_.any_memory) {
    free_types();
  }
  return status == MPI_SUCCESS;
}

void Trial::free_types() {
  for (Type& type : types_) {
    if (type.extent != unit_bytes_ && type.handle != MPI_DATATYPE_NULL) {
      MPI_Type_free(&type.handle);
    }
  }
}

void Trial::refill() {
  ++round_;
  compute_images();
  input_.memory->write(input_.before);
  output_.memory->write(output_.before);
}

void Trial::check() const {
  std::vector<std::byte> got = output_.memory->read();
  std::vector<std::byte> expected = output_.after;
  // Open MPI computes in the parts of a host buffer that MPI leaves undefined.
  if (reduces_ && terms_.reduction->is_users) {
    const auto [first, end] = collective_.sources(rank_, 0, ranks_, terms_.root);
    expected.resize(first < end && !output_.blocks.empty() ? output_.blocks[0].units * unit_bytes_
                                                           : 0);
    got.resize(expected.size());
  }
  EXPECT_TRUE(same(got, expected)) << description();
  EXPECT_TRUE(same(input_.memory->read(), input_.after)) << "the input changed: " << description();
}

bool Trial::call_and_wait() {
  return (request != MPI_REQUEST_NULL || try_call()) &&
         (terms_.form != Form::persistent || MPI_Start(&request) == MPI_SUCCESS) &&
         MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

void Trial::run(uint64_t calls, const std::function<void()>& before_each) {
  for (uint64_t call = 1; call <= calls; ++call) {
    if (call > 1) {
      refill();
    }
    keeps_types_ = call < calls;
    before_each();
    EXPECT_TRUE(call_and_wait()) << description();
    check();
  }
}

std::string Trial::description() const {
  std::ostringstream text;
  text << collective_.name << ", form " << static_cast<int>(terms_.form) << ", rank " << rank_
       << " of " << ranks_ << ", count " << terms_.count << ", root " << terms_.root
       << ", reduction " << terms_.reduction - reductions().data() << ", seed " << terms_.seed
       << (terms_.in_place ? ", in place" : "") << (terms_.derived_types ? ", derived" : "")
       << (terms_.any_memory ? ", any memory" : "") << (terms_.unaligned ? ", unaligned" : "");
  return text.str();
}

} // namespace collgpu::test
