#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

namespace opsweep {

/// The type of an operand that a kernel's maths does not use, and that therefore is never loaded.
template <class V>
struct Unread {};

template <class... Kernels>
struct KernelList {};

/// What a kernel's call operator says about it.
template <class CallOperator>
struct KernelShape;

template <class Kernel, class V, std::size_t kOutputCount, class... Operands>
struct KernelShape<std::array<V, kOutputCount> (Kernel::*)(Operands...) const> {
  static constexpr std::size_t kOutputs = kOutputCount;
  static constexpr std::array kReads{std::is_same_v<Operands, V>...};
};

}  // namespace opsweep
