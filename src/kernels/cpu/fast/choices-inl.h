// Functions that only select among their operands. They cover all inputs, and need no fallback.

namespace fast {

/// A result is an operand, its negative or a small whole number, so bf16 needs no rounding.
template <auto kMaths>
constexpr Form choice(std::string_view name) {
  return {name, FastLoop<kMaths, false, false>::template make<false>, nullptr};
}

/// Propagates a NaN limit by ORing in the mask, since a lane of all ones is a NaN. That saves the
/// selects in `maximum` and `minimum`.
HWY_INLINE Single clip(Single x, Single low, Single high) {
  const auto nan_or_zero = hn::VecFromMask(Single::kTag, (is_nan(low) | is_nan(high)).raw);
  return hn::Or(at_most(high, at_least(low, x)).raw, nan_or_zero);
}

inline constexpr std::array kChoices{
    choice<neg>("neg"),
    choice<neg>("neg_bw"),
    choice<abs<float>>("abs"),
    choice<abs_gradient>("abs_bw"),
    choice<relu>("relu"),
    choice<relu_gradient>("relu_bw"),
    choice<relu6>("relu6"),
    choice<relu6_gradient>("relu6_bw"),
    choice<clip>("clamp"),
    choice<clip>("clip"),
    choice<clip_gradient>("clamp_bw"),
    choice<clip_gradient>("clip_bw"),
    choice<maximum>("max"),
    choice<minimum>("min"),
    choice<where>("where"),
    choice<where_gradient>("where_bw"),
    choice<same>("assign"),
    choice<assign_gradient>("assign_bw"),
    choice<same>("frac_bw"),
    choice<add_gradient>("add_bw"),
    choice<sub_gradient>("sub_bw"),
    choice<rsub_gradient>("rsub_bw"),
};

}  // namespace fast
