// The operators, written once for host and device.
#pragma once

#include "kernels/portability.h"

#include <cstdint>
#include <type_traits>

namespace collgpu::kernels {

// clang-format off
enum class Type : uint8_t {
  int8, uint8, int16, uint16, int32, uint32, int64, uint64, float32, float64, complex64, complex128,
  long_double, // Only the host has it.
  // A value and its index.
  short_int, int_int, float_int, float_float, long_int, double_int, double_double,
};
enum class Operator : uint8_t {
  sum, prod, min, max, land, lor, lxor, band, bor, bxor, minloc, maxloc,
  none, // The call only copies.
};
// clang-format on

struct Reduction {
  Type type = Type::uint8;
  Operator op = Operator::none;

  bool operator==(const Reduction&) const = default;
};

COLLGPU_INLINE constexpr bool is_integer(Type type) { return type <= Type::uint64; }
COLLGPU_INLINE constexpr bool is_pair(Type type) { return type >= Type::short_int; }

/// From one element to the next, padding included.
COLLGPU_INLINE constexpr unsigned size_of(Type type) {
  if (is_integer(type)) {
    return 1U << (static_cast<unsigned>(type) / 2);
  }
  const bool wide = type == Type::complex128 || type == Type::long_double || type >= Type::long_int;
  return type == Type::float32 ? 4 : wide ? 16 : 8;
}

/// The padding within an element. It belongs to the application, so we never write it.
struct Gap {
  unsigned start = 0;
  unsigned bytes = 0;
};

COLLGPU_INLINE constexpr Gap gap_in(Type type) {
  if (type == Type::long_int || type == Type::double_int) {
    return {12, 4};
  }
  return type == Type::short_int ? Gap{2, 2} : Gap{};
}

/// Whether MPI defines the operator on the type.
COLLGPU_INLINE constexpr bool is_defined(Reduction reduction) {
  if (is_pair(reduction.type)) {
    return reduction.op == Operator::minloc || reduction.op == Operator::maxloc;
  }
  const bool complex = reduction.type == Type::complex64 || reduction.type == Type::complex128;
  return reduction.op <= (is_integer(reduction.type) ? Operator::bxor
                          : complex                  ? Operator::prod
                                                     : Operator::max);
}

template <class Value, class Index> struct Located {
  Value value;
  Index index;
};

template <class Real> struct Complex {
  Real re;
  Real im;
};

/// Both compilers are told not to fuse multiply and add, so host and device round alike.
template <Operator Op, class T> COLLGPU_INLINE T apply(T a, T b) {
  if constexpr (Op == Operator::minloc || Op == Operator::maxloc) {
    const bool better = Op == Operator::minloc ? b.value < a.value : a.value < b.value;
    return better || (a.value == b.value && b.index < a.index) ? b : a;
  } else if constexpr (std::is_class_v<T>) {
    static_assert(Op == Operator::prod, "complex sums are sums of reals");
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  } else if constexpr (Op == Operator::sum) {
    return static_cast<T>(a + b);
  } else if constexpr (Op == Operator::prod) {
    return static_cast<T>(1U * a * b); // 1U keeps 16-bit factors from overflowing a signed int.
  } else if constexpr (Op == Operator::min) {
    return b < a ? b : a;
  } else if constexpr (Op == Operator::max) {
    return a < b ? b : a;
  } else if constexpr (Op == Operator::land) {
    return a != 0 && b != 0;
  } else if constexpr (Op == Operator::lor) {
    return a != 0 || b != 0;
  } else if constexpr (Op == Operator::lxor) {
    return (a != 0) != (b != 0);
  } else if constexpr (Op == Operator::band) {
    return a & b;
  } else if constexpr (Op == Operator::bor) {
    return a | b;
  } else {
    return a ^ b;
  }
}

/// A dense number for each reduction that one of the two functions below takes, so that it jumps
/// just once.
COLLGPU_INLINE constexpr unsigned code_of(Reduction reduction) {
  return static_cast<unsigned>(reduction.op) * 12 + static_cast<unsigned>(reduction.type);
}

#define COLLGPU_ON(OP, TYPE) case code_of({Type::TYPE, Operator::OP}):
#define COLLGPU_RUN(OP, ...) return Visitor::template run<Operator::OP, __VA_ARGS__>(arguments...);
#define COLLGPU_ONE(OP, TYPE, ...) COLLGPU_ON(OP, TYPE) COLLGPU_RUN(OP, __VA_ARGS__)

/// Like `dispatch`, for MINLOC and MAXLOC. They have kernels of their own, to keep the others lean.
template <class Visitor, class... Arguments>
COLLGPU_INLINE auto dispatch_pairs(unsigned code, Arguments... arguments) {
#define COLLGPU_PAIR(TYPE, VALUE, INDEX)                                                           \
  COLLGPU_ONE(minloc, TYPE, Located<VALUE, INDEX>) COLLGPU_ONE(maxloc, TYPE, Located<VALUE, INDEX>)
  // clang-format off
  switch (code) {
    default:
    COLLGPU_PAIR(double_int, double, int32_t)
    COLLGPU_PAIR(short_int, int16_t, int32_t)
    COLLGPU_PAIR(int_int, int32_t, int32_t)
    COLLGPU_PAIR(float_int, float, int32_t)
    COLLGPU_PAIR(float_float, float, float)
    COLLGPU_PAIR(long_int, int64_t, int32_t)
    COLLGPU_PAIR(double_double, double, double)
  }
  // clang-format on
#undef COLLGPU_PAIR
}

/// Calls `Visitor::run<Op, T>(arguments...)` for a defined reduction of numbers. Signed integers
/// share the unsigned code wherever the sign does not matter, which also makes overflow wrap.
template <class Visitor, class... Arguments>
COLLGPU_INLINE auto dispatch(unsigned code, Arguments... arguments) {
#define COLLGPU_SIGNLESS(OP, BITS)                                                                 \
  COLLGPU_ON(OP, int##BITS) COLLGPU_ONE(OP, uint##BITS, uint##BITS##_t)
#define COLLGPU_SIGNED(OP, BITS)                                                                   \
  COLLGPU_ONE(OP, int##BITS, int##BITS##_t) COLLGPU_ONE(OP, uint##BITS, uint##BITS##_t)
#define COLLGPU_INTEGERS(CASES, OP) CASES(OP, 8) CASES(OP, 16) CASES(OP, 32) CASES(OP, 64)
#define COLLGPU_REALS(OP) COLLGPU_ONE(OP, float32, float) COLLGPU_ONE(OP, float64, double)
  // clang-format off
  switch (code) {
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, sum)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, prod)
    COLLGPU_INTEGERS(COLLGPU_SIGNED, min)
    COLLGPU_INTEGERS(COLLGPU_SIGNED, max)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, land)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, lor)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, lxor)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, band)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, bor)
    COLLGPU_INTEGERS(COLLGPU_SIGNLESS, bxor)
    COLLGPU_REALS(prod)
    COLLGPU_REALS(min)
    COLLGPU_REALS(max)
    COLLGPU_ONE(prod, complex64, Complex<float>)
    COLLGPU_ONE(prod, complex128, Complex<double>)
    COLLGPU_ON(sum, complex128) COLLGPU_ONE(sum, float64, double)
    default: // The sums of float32 and complex64.
    COLLGPU_RUN(sum, float)
  }
  // clang-format on
#undef COLLGPU_ON
#undef COLLGPU_RUN
#undef COLLGPU_ONE
#undef COLLGPU_SIGNLESS
#undef COLLGPU_SIGNED
#undef COLLGPU_INTEGERS
#undef COLLGPU_REALS
}

} // namespace collgpu::kernels
