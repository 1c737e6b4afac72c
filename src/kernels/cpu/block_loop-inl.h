// The loop that runs one function of kernels/maths over a block. Included once for each instruction
// set, inside that set's namespace.

#include "kernels/cpu/constants-inl.h"

template <auto kMaths, bool kIsSlope, class = decltype(kMaths)>
struct BlockLoop;

template <auto kMaths, bool kIsSlope, class Result, class... Parameters>
struct BlockLoop<kMaths, kIsSlope, Result (*)(Parameters...)> {
  using Form = Function<kIsSlope, Result, Parameters...>;
  using V = typename Form::V;

  template <class T, class Constant>
  static HWY_INLINE T argument(const Constant& held, const float* values, std::int64_t i) {
    if constexpr (kIsLanes<T>) {
      return T::load(values + i);
    } else if constexpr (std::is_same_v<T, Unread>) {
      return {};
    } else {
      return held;  // NOLINT(bugprone-return-const-ref-from-parameter): it outlives the loop
    }
  }

  template <std::size_t kOutput>
  static HWY_INLINE void store(V result, const BlockPointers& at, std::int64_t i) {
    result.store(at.outputs[kOutput] + i);
    if constexpr (Form::kKeepsWide) {
      if (at.wide[kOutput] != nullptr) hn::StoreU(result.raw, V::kTag, at.wide[kOutput] + i);
    }
  }

  // `at` is passed by value, so the compiler knows that stores cannot alias its pointers.
  template <std::size_t... kIndices, std::size_t... kEach>
  static HWY_INLINE void loop([[maybe_unused]] const BlockKernel& kernel, const BlockPointers at,
                              std::int64_t count, std::index_sequence<kIndices...> /*parameters*/,
                              std::index_sequence<kEach...> /*outputs*/) {
    [[maybe_unused]] const std::tuple constants{
        constant<Parameters, kIndices - Form::kOperands>(kernel)...};
    for (std::int64_t i = 0; i < count; i += V::kCount) {
      auto results = as_array(kMaths(argument<Parameters>(
          std::get<kIndices>(constants), at.inputs[(kIndices + kIsSlope) % kMaxInputs], i)...));
      if constexpr (kIsSlope) {
        const V grad = V::load(at.inputs[0] + i);
        ((results[kEach] = grad * results[kEach]), ...);
      }
      (store<kEach>(results[kEach], at, i), ...);
    }
  }

  static void run(const BlockKernel& kernel, const BlockPointers& at, std::int64_t count) {
    loop(kernel, at, count, std::index_sequence_for<Parameters...>(),
         std::make_index_sequence<Form::kOutputs>());
  }

  static void make(BlockKernel& kernel) {
    kernel.run = run;
    kernel.reads = Form::kReads;
    kernel.keeps_wide = Form::kKeepsWide;
    (prepare_for<Parameters>(kernel), ...);
  }
};

using Kernel = void (*)(BlockKernel&);
template <auto kMaths, bool kIsSlope>
inline constexpr Kernel kKernel = BlockLoop<kMaths, kIsSlope>::make;
