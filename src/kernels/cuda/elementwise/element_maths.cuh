#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <new>
#include <numbers>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "kernels/cuda/elementwise/lanes.cuh"
#include "kernels/cuda/elementwise/pass.h"

/// Wraps every function of kernels/maths and kernels/fast in one signature, so that a loop can be
/// instantiated with an operator's function and its fast path, both looked up by name at compile
/// time.
namespace opsweep::cuda::maths {

#include "kernels/maths/functions-inl.h"

/// A function's arguments after its operands: the attributes, or one object precomputed from them.
struct Constants {
  std::array<double, 2> numbers{};
  alignas(double) std::array<std::byte, 160> prepared{};
};

using ElementInputs = std::array<float, kMaxInputs>;

struct ElementResults {
  std::array<float, kMaxOutputs> rounded{};
  std::array<double, kMaxOutputs> wide{};
};

struct Kernel {
  ElementResults (*element)(ElementInputs, const Constants&) = nullptr;
  Constants (*constants)(std::span<const double> numbers) = nullptr;
  unsigned reads = 0;
  std::size_t outputs = 0;
  bool is_wide = false;
  bool keeps_wide = false;
};

template <auto kMaths, bool kIsSlope, class = decltype(kMaths)>
struct Wrapped;

template <auto kMaths, bool kIsSlope, class Result, class... Parameters>
struct Wrapped<kMaths, kIsSlope, Result (*)(Parameters...)> {
  using Form = Function<kIsSlope, Result, Parameters...>;
  using V = typename Form::V;

  template <class T>
  static void prepare_for([[maybe_unused]] std::span<const double> numbers,
                          [[maybe_unused]] Constants& constants) {
    if constexpr (std::is_reference_v<T>) {
      using Class = std::remove_cvref_t<T>;
      static_assert(sizeof(Class) <= sizeof(constants.prepared));
      new (constants.prepared.data()) Class(prepare<Class>(numbers));
    }
  }

  static Constants constants(std::span<const double> numbers) {
    Constants made;
    std::copy_n(numbers.begin(), std::min(numbers.size(), made.numbers.size()),
                made.numbers.begin());
    (prepare_for<Parameters>(numbers, made), ...);
    return made;
  }

  template <class T, std::size_t kIndex>
  static OPSWEEP_LANES T argument([[maybe_unused]] const ElementInputs& inputs,
                                  [[maybe_unused]] const Constants& constants) {
    if constexpr (kIsLanes<T>) {
      return T::of(inputs[kIndex + kIsSlope]);
    } else if constexpr (std::is_same_v<T, Unread>) {
      return {};
    } else if constexpr (std::is_reference_v<T>) {
      return *reinterpret_cast<std::remove_reference_t<T>*>(constants.prepared.data());
    } else {
      return std::get<kIndex - Form::kOperands>(constants.numbers);
    }
  }

  template <std::size_t... kIndices>
  static OPSWEEP_LANES auto values([[maybe_unused]] const ElementInputs& inputs,
                                   [[maybe_unused]] const Constants& constants,
                                   std::index_sequence<kIndices...> /*parameters*/) {
    return as_array(kMaths(argument<Parameters, kIndices>(inputs, constants)...));
  }

  static OPSWEEP_LANES ElementResults element(ElementInputs inputs, const Constants& constants) {
    const auto all = values(inputs, constants, std::index_sequence_for<Parameters...>());
    ElementResults results;
    for (std::size_t k = 0; k < Form::kOutputs; ++k) {
      const V value = kIsSlope ? V::of(inputs[0]) * all[k] : all[k];
      results.rounded[k] = static_cast<float>(value.raw);
      results.wide[k] = value.raw;
    }
    return results;
  }

  static constexpr Kernel kernel() {
    return {element,         constants, Form::kReads, Form::kOutputs, std::is_same_v<V, Wide>,
            Form::kKeepsWide};
  }
};

template <auto kMaths, bool kIsSlope>
inline constexpr Kernel kKernel = Wrapped<kMaths, kIsSlope>::kernel();
template <auto kMaths, bool kIsSlope>
inline constexpr Kernel kFastKernel = kKernel<kMaths, kIsSlope>;

// clang-format off
#include "kernels/maths/all-inl.h"
#include "kernels/fast/forms-inl.h"
// clang-format on

}  // namespace opsweep::cuda::maths
