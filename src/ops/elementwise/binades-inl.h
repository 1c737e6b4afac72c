// Included once for each instruction set.
#if defined(OPSWEEP_BINADES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSWEEP_BINADES_INL_H
#undef OPSWEEP_BINADES_INL_H
#else
#define OPSWEEP_BINADES_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace opsweep::elementwise::HWY_NAMESPACE {

/// `error` over the power of two at or below |truth|, or over `min_normal` if that is larger.
/// It is exact, and needs no division: the bits of 2^e and of 2^-e add up to twice those of 1.
template <class Doubles>
HWY_INLINE Doubles over_binade(Doubles error, Doubles truth, Doubles min_normal) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::DFromV<Doubles> reals;
  const hn::RebindToUnsigned<decltype(reals)> words;
  const auto binade = hn::Max(hn::And(truth, hn::Set(reals, HUGE_VAL)), min_normal);
  return error *
         hn::BitCast(reals, hn::Set(words, 0x7FE0000000000000) - hn::BitCast(words, binade));
}

}  // namespace opsweep::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
