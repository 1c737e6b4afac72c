// Compiles the elementwise maths for the device, inside one shared kernel.

#include <array>
#include <cmath>
#include <numbers>
#include <span>
#include <string_view>
#include <utility>

#include "kernels/cuda/elementwise/dense_loop.cuh"
#include "kernels/cuda/elementwise/lanes.cuh"
#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda::maths {

#include "kernels/maths/functions-inl.h"

// What a function takes after its operands: attributes, or the one class that is made of them.
template <class... Parameters>
struct Constants {
  std::array<double, 2> numbers{};

  explicit Constants(std::span<const double> given) {
    std::copy_n(given.begin(), std::min(given.size(), numbers.size()), numbers.begin());
  }
  template <std::size_t kIndex>
  [[nodiscard]] OPSWEEP_DEVICE double get() const {
    return std::get<kIndex>(numbers);
  }
};

template <class Class>
struct Constants<const Class&> {
  Class prepared;

  explicit Constants(std::span<const double> given) : prepared(prepare<Class>(given)) {}
  template <std::size_t kIndex>
  [[nodiscard]] OPSWEEP_DEVICE const Class& get() const {
    return prepared;
  }
};

template <class First, class... Rest>
  requires kIsOperand<First>
struct Constants<First, Rest...> : Constants<Rest...> {
  using Constants<Rest...>::Constants;
};

template <auto kMaths, bool kIsSlope, class = decltype(kMaths)>
struct StripLoop;

template <auto kMaths, bool kIsSlope, class Result, class... Parameters>
struct StripLoop<kMaths, kIsSlope, Result (*)(Parameters...)> {
  using Form = Function<kIsSlope, Result, Parameters...>;
  using V = typename Form::V;
  static constexpr int kMostThreads = 128;
  // Long maths would fill the instruction cache eight times over.
  static constexpr int kUnrolled = std::is_same_v<V, Single> ? kStripLength : 1;

  Pass pass;
  Constants<Parameters...> constants;
  std::int64_t first_strip = 0;

  template <class T, std::size_t kIndex>
  [[nodiscard]] OPSWEEP_DEVICE T argument(const std::array<Strip, kMaxInputs>& inputs) const {
    if constexpr (kIsLanes<T>) {
      return T::of(inputs[kIndex + kIsSlope][0]);
    } else if constexpr (std::is_same_v<T, Unread>) {
      return {};
    } else {
      return constants.template get<kIndex - Form::kOperands>();
    }
  }

  // Of the first lane.
  template <std::size_t... kIndices>
  [[nodiscard]] OPSWEEP_DEVICE auto results(
      [[maybe_unused]] const std::array<Strip, kMaxInputs>& inputs,
      std::index_sequence<kIndices...> /*parameters*/) const {
    return as_array(kMaths(argument<Parameters, kIndices>(inputs)...));
  }

  [[nodiscard]] OPSWEEP_DEVICE std::array<Strip, kMaxInputs> load(std::int64_t strip,
                                                                  bool is_whole) const {
    std::array<Packed, kMaxInputs> packed{};
    std::array<Strip, kMaxInputs> inputs{};
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const Operand& input = pass.inputs[i];
      if ((Form::kReads >> i & 1) == 0) continue;
      if (input.access == Access::linear && is_whole) {
        packed[i] = fetch(input.storage.dtype, input.storage.data, strip * kStripLength);
      } else if (input.access == Access::constant) {
        const std::uint32_t bits = __float_as_uint(input.constant);
        packed[i] = {{bits, bits, bits, bits}, {bits, bits, bits, bits}};
      } else {
        packed[i] = gather(input, pass.walk, strip);
      }
    }
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const Operand& input = pass.inputs[i];
      if ((Form::kReads >> i & 1) == 0) continue;
      const bool is_stored = input.access == Access::linear && is_whole;
      inputs[i] = unpack(is_stored ? input.storage.dtype : DType::f32, packed[i]);
    }
    return inputs;
  }

  [[nodiscard]] OPSWEEP_DEVICE std::array<Strip, Form::kOutputs> compute(
      std::array<Strip, kMaxInputs> inputs, Span kept) const {
    std::array<Strip, Form::kOutputs> outputs{};
#pragma unroll kUnrolled
    for (int lane = 0; lane < kStripLength; ++lane) {
      const auto values = results(inputs, std::index_sequence_for<Parameters...>());
#pragma unroll
      for (std::size_t k = 0; k < Form::kOutputs; ++k) {
        const V value = kIsSlope ? V::of(inputs[0][0]) * values[k] : values[k];
        shift_in(outputs[k], static_cast<float>(value.raw));
        if (lane < kept.count && pass.wide[k] != nullptr) {
          pass.wide[k][kept.first + lane] = value.raw;
        }
      }
#pragma unroll
      for (int i = 0; i < kMaxInputs; ++i) shift_in(inputs[i], 0);
    }
    return outputs;
  }

  OPSWEEP_DEVICE void operator()() const {
    const std::int64_t strip = first_strip + thread_number();
    if (strip >= pass.walk.strips) return;
    const bool is_whole = strip < pass.walk.whole_strips;
    Span kept{0, 0};
    if (Form::kKeepsWide && pass.keeps_wide) kept = span_of(pass.walk, strip);
    const auto outputs = compute(load(strip, is_whole), kept);
#pragma unroll
    for (std::size_t k = 0; k < Form::kOutputs; ++k) {
      const Operand& output = pass.outputs[k];
      if (output.access == Access::linear && is_whole) {
        deposit(output.storage.dtype, output.storage.data, strip * kStripLength, outputs[k]);
      } else if (output.access != Access::none) {
        scatter(output, pass.walk, strip, pack(outputs[k]));
      }
    }
  }

  static void start(const Pass& pass, std::span<const double> numbers, cudaStream_t stream) {
    StripLoop loop{pass, Constants<Parameters...>(numbers)};
    // Only short maths can keep up with memory.
    if constexpr (std::is_same_v<V, Single>) {
      if (pass.dense_type) loop.first_strip = DenseLoop<StripLoop>::start(loop, stream);
    }
    launch_threads(loop, pass.walk.strips - loop.first_strip, stream);
  }

  static constexpr StripKernel entry() { return {start, Form::kReads, Form::kKeepsWide}; }
};

using Kernel = StripKernel;
template <auto kMaths, bool kIsSlope>
inline constexpr Kernel kKernel = StripLoop<kMaths, kIsSlope>::entry();

#include "kernels/maths/all-inl.h"

}  // namespace opsweep::cuda::maths

namespace opsweep::cuda {

StripKernel find_strip_kernel(std::string_view op) { return maths::find_kernel(op); }

}  // namespace opsweep::cuda
