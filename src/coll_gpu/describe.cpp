#include "coll_gpu/describe.h"

#include "coll_gpu/errors.h"
#include "coll_gpu/glue/glue.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>

namespace collgpu::component {
namespace {

using kernels::Operator;
using kernels::Type;

constexpr std::array kReals{Type::float32, Type::float64};
constexpr std::array kSigned{Type::int8, Type::int16, Type::int32, Type::int64};
constexpr std::array kUnsigned{Type::uint8, Type::uint16, Type::uint32, Type::uint64};
constexpr std::array kComplex{Type::complex64, Type::complex128};
constexpr std::array kRealPairs{Type::float_float, Type::double_double};
constexpr std::array kIntegerPairs{Type::int_int};

bool is_among(MPI_Datatype type, std::initializer_list<MPI_Datatype> types) {
  return std::find(types.begin(), types.end(), type) != types.end();
}

/// The types that `type` may be, depending on its size. Fortran's sizes vary with the compiler.
std::span<const Type> family_of(MPI_Datatype type) {
  if (is_among(type,
               {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8})) {
    return kReals;
  }
  if (is_among(type,
               {MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_CHAR, MPI_INT8_T,
                MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER,
                MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8})) {
    return kSigned;
  }
  if (is_among(type, {MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
                      MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
                      MPI_BYTE, MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL, MPI_LOGICAL1, MPI_LOGICAL2,
                      MPI_LOGICAL4, MPI_LOGICAL8})) {
    return kUnsigned;
  }
  if (is_among(type, {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
                      MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8,
                      MPI_COMPLEX16})) {
    return kComplex;
  }
  if (is_among(type, {MPI_2REAL, MPI_2DOUBLE_PRECISION})) {
    return kRealPairs;
  }
  return is_among(type, {MPI_2INT, MPI_2INTEGER}) ? kIntegerPairs : std::span<const Type>{};
}

std::optional<Type> type_of(MPI_Datatype type, Operator op) {
  for (const Type candidate : family_of(type)) {
    if (kernels::size_of(candidate) == collgpu_get_type_facts(type).size) {
      return candidate;
    }
  }
  for (const auto& [mpi, ours] : {std::pair(MPI_DOUBLE_INT, Type::double_int),
                                  {MPI_FLOAT_INT, Type::float_int},
                                  {MPI_LONG_INT, Type::long_int},
                                  {MPI_SHORT_INT, Type::short_int},
                                  {MPI_LONG_DOUBLE, Type::long_double}}) {
    if (type == mpi) {
      return ours;
    }
  }
  const bool sums_reals = op == Operator::sum &&
                          is_among(type, {MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
  return sums_reals ? std::optional(Type::long_double) : std::nullopt;
}

kernels::Reduction look_up(MPI_Datatype type, MPI_Op op) {
  // In the order of Operator.
  const std::array ops{MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                       MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
  const auto our_op = static_cast<Operator>(std::find(ops.begin(), ops.end(), op) - ops.begin());
  const std::optional<Type> our_type = type_of(type, our_op);
  return our_type && kernels::is_defined({*our_type, our_op})
             ? kernels::Reduction{*our_type, our_op}
             : kernels::Reduction{};
}

} // namespace

kernels::Reduction describe(MPI_Datatype type, MPI_Op op) {
  // A handle that is freed and reused had no description, and has none again.
  thread_local struct {
    MPI_Datatype type;
    MPI_Op op;
    kernels::Reduction reduction;
  } last{};
  if (type != last.type || op != last.op) {
    last = {type, op, look_up(type, op)};
  }
  return last.reduction;
}

// The layout is an attribute of the type, and so lasts as long as the type does.
const kernels::Layout* layout_of(MPI_Datatype type) {
  static const int key = [] {
    const auto forget = [](MPI_Datatype, int, void* layout, void*) {
      delete static_cast<kernels::Layout*>(layout);
      return MPI_SUCCESS;
    };
    int made = 0;
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &made, nullptr);
    return made;
  }();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  kernels::Layout* layout = nullptr;
  int found = 0;
  PMPI_Type_get_attr(type, key, static_cast<void*>(&layout), &found);
  if (found == 0) {
    kernels::Layout::Builder builder;
    const auto add_run = [](void* list, ptrdiff_t offset, size_t bytes) {
      static_cast<kernels::Layout::Builder*>(list)->add_run(offset, bytes);
    };
    check(collgpu_list_runs(type, add_run, &builder), "reading a datatype");
    layout = new kernels::Layout(std::move(builder).finish(collgpu_get_type_facts(type).extent));
    PMPI_Type_set_attr(type, key, layout);
  }
  return layout;
}

} // namespace collgpu::component
