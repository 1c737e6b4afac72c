// Traits that a loop derives from a function's signature. See all-inl.h for how it is included.

template <class T>
inline constexpr bool kIsLanes = std::is_same_v<T, Single> || std::is_same_v<T, Wide>;
template <class T>
inline constexpr bool kIsOperand = kIsLanes<T> || std::is_same_v<T, Unread>;

template <class Real>
OPSWEEP_LANES std::array<Lanes<Real>, 1> as_array(Lanes<Real> result) {
  return {result};
}

template <class V, std::size_t kSize>
OPSWEEP_LANES std::array<V, kSize> as_array(std::array<V, kSize> results) {
  return results;
}

/// With kIsSlope, input 0 is grad: the function's operands start at input 1, and the loop
/// multiplies its results by grad.
template <bool kIsSlope, class Result, class... Parameters>
struct Function {
  using Results = decltype(as_array(std::declval<Result>()));
  using V = typename Results::value_type;
  static constexpr std::size_t kOutputs = std::tuple_size_v<Results>;
  static constexpr std::size_t kOperands = (kIsOperand<Parameters> + ... + 0);
  /// A bit for each input that it uses.
  static constexpr unsigned kReads = [] {
    unsigned input = kIsSlope ? 1 : 0;
    unsigned reads = input;
    ((reads |= unsigned{kIsLanes<Parameters>} << input++), ...);
    return reads;
  }();
  /// Whether unrounded f64 results are available for broadcast sums. Only the gradients of
  /// operators with several operands are ever summed.
  static constexpr bool kKeepsWide = kOutputs > 1 && std::is_same_v<V, Wide>;
};

/// Constructs the precomputed object that a function takes in place of its attributes.
template <class Class>
Class prepare([[maybe_unused]] std::span<const double> numbers) {
  if constexpr (std::is_default_constructible_v<Class>) {
    return Class();
  } else {
    return Class(numbers[0]);
  }
}
