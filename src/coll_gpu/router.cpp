#include "coll_gpu/router.h"

#include "coll_gpu/describe.h"
#include "coll_gpu/parameters.h"
#include "engine/staging.h"
#include "kernels/host_reduce.h"

namespace collgpu::component {
namespace {

void check(int status, const char* what) {
  if (status != MPI_SUCCESS) {
    throw std::runtime_error(std::string(what) + " failed with code " + std::to_string(status));
  }
}

/// Open MPI's own operators saturate 8- and 16-bit sums and compare unsigned longs as signed.
/// Device buffers get the same integers whether they are staged or not.
struct HostCombiner : collgpu_combiner {
  kernels::Reduction reduction;

  explicit HostCombiner(kernels::Reduction what) : collgpu_combiner{run}, reduction(what) {}

  static void run(const collgpu_combiner* self, const void* in, void* inout, int count) {
    const kernels::Reduction what = static_cast<const HostCombiner*>(self)->reduction;
    const std::array<const std::byte*, 2> sources{static_cast<const std::byte*>(in),
                                                  static_cast<const std::byte*>(inout)};
    kernels::reduce_on_host(what, sources, static_cast<std::byte*>(inout),
                            size_t{kernels::size_of(what.type)} * count);
  }
};

} // namespace

Router::Router(engine::Process& process, collgpu_module* module, MPI_Comm comm)
    : process_(process), module_(module), comm_(comm),
      wants_engine_(collgpu_get_parameters()->host_buffers) {
  int is_inter = 0;
  PMPI_Comm_test_inter(comm, &is_inter);
  is_inter_ = is_inter != 0;
  algorithm_ = process.environment().settings.algorithm;
  if (const std::optional<hier::Forced> own = read_algorithm_hint(comm)) {
    algorithm_ = *own;
    wants_engine_ = true;
  }
}

int Router::allreduce(const Arguments& arguments, Path* path) {
  // Stock algorithms call back into the communicator, and Open MPI's own calls may be empty.
  if (delegating_ || arguments.count == 0) {
    return pass_on(arguments, path);
  }
  if (arguments.type != type_ || arguments.op != op_) {
    type_ = arguments.type;
    op_ = arguments.op;
    reduction_ = describe(type_, op_);
  }
  if (is_inter_ || !reduction_) {
    return stage(arguments,
                 is_inter_ ? "inter-communicator" : "no kernel for the datatype or operator", path);
  }

  const device::Pointer output = device::inspect(arguments.receive);
  const engine::Call call{arguments.send == MPI_IN_PLACE ? output : device::inspect(arguments.send),
                          output, uint64_t{kernels::size_of(reduction_->type)} * arguments.count,
                          *reduction_};
  const bool has_device_buffer = call.input.on_device || call.output.on_device;
  if (mode_ == Mode::dormant) {
    wants_engine_ |= has_device_buffer;
    if (schedule_.vote_is_due(call.bytes)) {
      vote(call.input.on_device ? call.input : call.output);
    }
  }
  if (mode_ == Mode::awake) {
    const hier::Choice choice = engine_->allreduce(call);
    if (path != nullptr) {
      *path = {choice.name(), choice.detail()};
    }
    return MPI_SUCCESS;
  }
  if (!has_device_buffer) {
    return pass_on(arguments, path);
  }
  return stage(arguments, mode_ == Mode::dormant ? "before the next vote" : "set-up failed", path);
}

void Router::vote(const device::Pointer& buffer) {
  const int mine = wants_engine_ ? 1 : 0;
  int any = 0;
  check(delegate({&mine, &any, 1, MPI_INT, MPI_MAX}), "Open MPI's allreduce");
  if (any == 0) {
    return;
  }
  mode_ = Mode::refused;
  if (std::optional<engine::Connections> connections =
          engine::set_up(process_, *this, algorithm_, buffer)) {
    engine_ = std::make_unique<engine::Communicator>(process_, std::move(*connections));
    mode_ = Mode::awake;
  }
}

int Router::stage(const Arguments& arguments, const char* reason, Path* path) {
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Aint true_lower = 0;
  MPI_Aint true_extent = 0;
  PMPI_Type_get_extent(arguments.type, &lower, &extent);
  PMPI_Type_get_true_extent(arguments.type, &true_lower, &true_extent);
  const MPI_Aint to_last = extent * (arguments.count - 1);
  const int64_t first = true_lower + std::min<MPI_Aint>(to_last, 0);
  const size_t span = true_extent + std::abs(to_last);

  // A type made of absolute addresses may start on the host and end on a GPU.
  const auto find_data = [&](const void* buffer) {
    const uint64_t start = device::as_address(buffer) + first;
    const device::Pointer data = device::inspect(device::as_pointer(start));
    return data.on_device || buffer != MPI_BOTTOM
               ? data
               : device::inspect(device::as_pointer(start + span - 1));
  };
  const bool in_place = arguments.send == MPI_IN_PLACE;
  const device::Pointer input = in_place ? device::Pointer{} : find_data(arguments.send);
  const device::Pointer output = find_data(arguments.receive);
  if (true_extent == 0 || (!input.on_device && !output.on_device)) {
    return pass_on(arguments, path);
  }

  engine::Layout layout(arguments.count, extent);
  const auto add_run = [](void* list, ptrdiff_t offset, size_t bytes) {
    static_cast<engine::Layout*>(list)->add_run(offset, bytes);
  };
  check(collgpu_list_runs(arguments.type, add_run, &layout), "reading the datatype");
  engine::Staging staging(process_, layout, first, span);
  Arguments on_host = arguments;
  if (input.on_device) {
    on_host.send = staging.stand_in(input, arguments.send, true);
  }
  if (output.on_device) {
    on_host.receive = staging.stand_in(output, arguments.receive, in_place);
  }
  const HostCombiner combiner(reduction_.value_or(kernels::Reduction{}));
  const int status =
      delegate(on_host, reduction_ && is_integer(reduction_->type) ? &combiner : nullptr);
  if (status == MPI_SUCCESS && output.on_device) {
    staging.copy_back(output, arguments.receive, on_host.receive);
  }
  if (path != nullptr) {
    *path = {"staged", reason};
  }
  return status;
}

int Router::pass_on(const Arguments& arguments, Path* path) {
  if (path != nullptr) {
    *path = {"stock", ""};
  }
  return delegate(arguments);
}

int Router::delegate(const Arguments& arguments, const collgpu_combiner* combiner) {
  const bool was_delegating = std::exchange(delegating_, true);
  const int status =
      collgpu_stock_allreduce(module_, arguments.send, arguments.receive, arguments.count,
                              arguments.type, arguments.op, combiner);
  delegating_ = was_delegating;
  return status;
}

int Router::rank() const {
  int rank = 0;
  PMPI_Comm_rank(comm_, &rank);
  return rank;
}

int Router::size() const {
  int size = 0;
  PMPI_Comm_size(comm_, &size);
  return size;
}

void Router::allgather(const void* mine, size_t bytes, void* all) {
  delegating_ = true;
  const int status = collgpu_stock_allgather(module_, mine, static_cast<int>(bytes), all);
  delegating_ = false;
  check(status, "Open MPI's allgather");
}

} // namespace collgpu::component
