// Compiles the quick kernels for each instruction set that has fused multiply-add.

#include "kernels/cpu/quick/quick_kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quick/quick_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

// clang-format off
#include "kernels/cpu/lanes-inl.h"
#include "kernels/cpu/quick/lanes-inl.h"
#include "kernels/cpu/quick/loop-inl.h"
#include "kernels/maths/all-inl.h"
#include "kernels/quick/forms-inl.h"
#include "kernels/cpu/quick/choices-inl.h"
// clang-format on

void choose_quick_kernel(std::string_view op, QuickKernel& kernel) {
  Kernel make = find_kernel(op);
  const auto look_in = [&](std::span<const quick::Form> family) {
    for (const quick::Form& form : family) {
      if (form.name == op && form.covers(kernel.numbers)) make = form.kernel;
    }
  };
  look_in(quick::kChoices);
  std::ranges::for_each(quick::kFamilies, look_in);
  if (make != nullptr) make(kernel);
}

#else

void choose_quick_kernel(std::string_view /*op*/, QuickKernel& /*kernel*/) {}

#endif

}  // namespace
}  // namespace opsweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu {

HWY_EXPORT(choose_quick_kernel);

std::optional<QuickKernel> make_quick_kernel(std::string_view op, std::vector<double> numbers) {
  QuickKernel kernel{{std::move(numbers)}};
  HWY_DYNAMIC_DISPATCH(choose_quick_kernel)(op, kernel);
  if (kernel.on_f32 == nullptr) return std::nullopt;
  return kernel;
}

}  // namespace opsweep::cpu
#endif
