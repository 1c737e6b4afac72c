// Compiles the elementwise maths for each instruction set, inside one shared loop.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kernels/cpu/elementwise.h"
#include "kernels/maths/kernel_list.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/block_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// clang-format off
#include "kernels/cpu/lanes-inl.h"
#include "kernels/maths/exponential-inl.h"
#include "kernels/maths/unary_gradients-inl.h"
#include "kernels/maths/ternary_gradients-inl.h"
// clang-format on

template <class Kernel>
struct BlockLoop {
  using V = Lanes<typename Kernel::Real>;
  using Shape = KernelShape<decltype(&Kernel::template operator()<V>)>;
  Kernel kernel;

  template <bool kIsRead>
  static HWY_INLINE auto load(const float* values) {
    if constexpr (kIsRead) {
      return V::load(values);
    } else {
      return Unread<V>{};
    }
  }

  // The copies tell the compiler that stores cannot change the constants or the pointers.
  template <std::size_t... kInputs, std::size_t... kOutputs>
  static void loop(const Kernel maths, const BlockPointers at, std::int64_t count,
                   std::index_sequence<kInputs...> /*inputs*/,
                   std::index_sequence<kOutputs...> /*outputs*/) {
    for (std::int64_t i = 0; i < count; i += V::kCount) {
      const auto results = maths(load<Shape::kReads[kInputs]>(at.inputs[kInputs] + i)...);
      (results[kOutputs].store(at.outputs[kOutputs] + i), ...);
    }
  }

  void operator()(const BlockPointers& at, std::int64_t count) const {
    loop(kernel, at, count, std::make_index_sequence<Shape::kReads.size()>(),
         std::make_index_sequence<Shape::kOutputs>());
  }
};

template <class Kernel>
void choose_if_named(std::string_view op, const Attributes& attributes, BlockKernel& chosen) {
  if (op != Kernel::kName) return;
  if constexpr (std::is_empty_v<Kernel>) {
    chosen.run = BlockLoop<Kernel>{};
  } else {
    chosen.run = BlockLoop<Kernel>{Kernel(attributes)};
  }
  chosen.reads = BlockLoop<Kernel>::Shape::kReads;
}

template <class... Kernels>
void choose_from(KernelList<Kernels...> /*list*/, std::string_view op, const Attributes& attributes,
                 BlockKernel& chosen) {
  (choose_if_named<Kernels>(op, attributes, chosen), ...);
}

BlockKernel choose_kernel(std::string_view op, const Attributes& attributes) {
  BlockKernel chosen;
  choose_from(UnaryGradients{}, op, attributes, chosen);
  choose_from(TernaryGradients{}, op, attributes, chosen);
  return chosen;
}

}  // namespace opsweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu {

HWY_EXPORT(choose_kernel);

BlockKernel make_block_kernel(std::string_view op, const Attributes& attributes) {
  return HWY_DYNAMIC_DISPATCH(choose_kernel)(op, attributes);
}

}  // namespace opsweep::cpu
#endif
