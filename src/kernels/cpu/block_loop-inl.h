// The loop that runs one function of kernels/maths over a block. Included once for each instruction
// set, inside that set's namespace.

template <class T>
inline constexpr bool kIsLanes = std::is_same_v<T, Single> || std::is_same_v<T, Wide>;

template <class V>
HWY_INLINE std::array<V, 1> as_array(V result)
  requires kIsLanes<V>
{
  return {result};
}

template <class V, std::size_t kSize>
HWY_INLINE std::array<V, kSize> as_array(std::array<V, kSize> results) {
  return results;
}

template <auto kMaths, bool kIsSlope, class = decltype(kMaths)>
struct BlockLoop;

/// A slope's operands start at the second input, and its results are multiplied by the first.
template <auto kMaths, bool kIsSlope, class Result, class... Parameters>
struct BlockLoop<kMaths, kIsSlope, Result (*)(Parameters...)> {
  using Results = decltype(as_array(std::declval<Result>()));
  using V = typename Results::value_type;
  static constexpr std::size_t kOutputs = std::tuple_size_v<Results>;
  static constexpr std::size_t kOperands =
      ((kIsLanes<Parameters> || std::is_same_v<Parameters, Unread>)+... + 0);
  // Only the gradients of several operands are ever summed.
  static constexpr bool kKeepsWide = kOutputs > 1 && std::is_same_v<V, Wide>;

  template <class T, std::size_t kIndex>
  static HWY_INLINE auto constant(const BlockKernel& kernel) {
    if constexpr (std::is_reference_v<T>) {
      return std::any_cast<T>(kernel.prepared);
    } else if constexpr (std::is_same_v<T, double>) {
      return kernel.numbers[kIndex - kOperands];
    } else {
      return nullptr;
    }
  }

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
    if constexpr (kKeepsWide) {
      if (at.wide[kOutput] != nullptr) hn::StoreU(result.raw, V::kTag, at.wide[kOutput] + i);
    }
  }

  // The copies tell the compiler that stores cannot change the constants or the pointers.
  template <std::size_t... kIndices, std::size_t... kEach>
  static HWY_INLINE void loop([[maybe_unused]] const BlockKernel& kernel, const BlockPointers at,
                              std::int64_t count, std::index_sequence<kIndices...> /*parameters*/,
                              std::index_sequence<kEach...> /*outputs*/) {
    [[maybe_unused]] const std::tuple constants{constant<Parameters, kIndices>(kernel)...};
    for (std::int64_t i = 0; i < count; i += V::kCount) {
      Results results = as_array(kMaths(argument<Parameters>(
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
         std::make_index_sequence<kOutputs>());
  }

  template <class T>
  static void prepare([[maybe_unused]] BlockKernel& kernel) {
    using Class = std::remove_cvref_t<T>;
    if constexpr (std::is_reference_v<T> && std::is_default_constructible_v<Class>) {
      kernel.prepared = Class();
    } else if constexpr (std::is_reference_v<T>) {
      kernel.prepared = Class(kernel.numbers[0]);
    }
  }

  static void make(BlockKernel& kernel) {
    kernel.run = run;
    unsigned input = kIsSlope ? 1 : 0;
    kernel.reads = input;
    ((kernel.reads |= unsigned{kIsLanes<Parameters>} << input++), ...);
    kernel.keeps_wide = kKeepsWide;
    (prepare<Parameters>(kernel), ...);
  }
};

struct Entry {
  std::string_view name;
  void (*make_forward)(BlockKernel&);
  void (*make_gradient)(BlockKernel&);
};

template <auto kValue, auto kGradient>
constexpr Entry with_gradient(std::string_view name) {
  return {name, BlockLoop<kValue, false>::make, BlockLoop<kGradient, false>::make};
}

template <auto kValue, auto kSlope>
constexpr Entry with_slope(std::string_view name) {
  return {name, BlockLoop<kValue, false>::make, BlockLoop<kSlope, true>::make};
}
