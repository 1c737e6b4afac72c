// Compiles the elementwise maths for each instruction set, inside one shared loop.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "kernels/cpu/block_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/block_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// clang-format off
#include "kernels/cpu/lanes-inl.h"
#include "kernels/cpu/block_loop-inl.h"
#include "kernels/maths/all-inl.h"
// clang-format on

void choose_kernel(std::string_view op, BlockKernel& kernel) {
  if (const Kernel make = find_kernel(op)) make(kernel);
}

}  // namespace opsweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu {

HWY_EXPORT(choose_kernel);

BlockKernel make_block_kernel(std::string_view op, std::vector<double> numbers) {
  BlockKernel kernel{{std::move(numbers)}};
  HWY_DYNAMIC_DISPATCH(choose_kernel)(op, kernel);
  return kernel;
}

}  // namespace opsweep::cpu
#endif
