#include "coll_gpu/describe.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>

namespace collgpu::component {
namespace {

using kernels::Operator;
using kernels::Type;

constexpr std::array kReals{Type::float32, Type::float64};
constexpr std::array kSigned{Type::int8, Type::int16, Type::int32, Type::int64};
constexpr std::array kUnsigned{Type::uint8, Type::uint16, Type::uint32, Type::uint64};
constexpr std::array kComplex{Type::complex64, Type::complex128};

bool is_among(MPI_Datatype type, std::initializer_list<MPI_Datatype> types) {
  return std::find(types.begin(), types.end(), type) != types.end();
}

/// The types that `type` may be, depending on its size. Fortran's sizes vary with the compiler.
std::span<const Type> family_of(MPI_Datatype type) {
  if (is_among(type,
               {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8})) {
    return kReals;
  }
  if (is_among(type, {MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T,
                      MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT,
                      MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8})) {
    return kSigned;
  }
  if (is_among(type, {MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
                      MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
                      MPI_BYTE, MPI_C_BOOL, MPI_CXX_BOOL})) {
    return kUnsigned;
  }
  if (is_among(type, {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
                      MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8,
                      MPI_COMPLEX16})) {
    return kComplex;
  }
  return {};
}

} // namespace

std::optional<kernels::Reduction> describe(MPI_Datatype type, MPI_Op op) {
  // In the order of Operator.
  const std::array ops{MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_LAND,
                       MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
  const auto* found = std::find(ops.begin(), ops.end(), op);
  int size = 0;
  if (found == ops.end() || PMPI_Type_size(type, &size) != MPI_SUCCESS) {
    return std::nullopt;
  }
  for (const Type candidate : family_of(type)) {
    const kernels::Reduction reduction{candidate, static_cast<Operator>(found - ops.begin())};
    if (kernels::size_of(candidate) == static_cast<unsigned>(size) && is_defined(reduction)) {
      return reduction;
    }
  }
  return std::nullopt;
}

} // namespace collgpu::component
