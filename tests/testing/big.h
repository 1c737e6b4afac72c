#pragma once

#include <mpfr.h>

namespace opsweep::test {

/// A number in MPFR.
class Big {
 public:
  // Enough to take a difference of f32 extremes over a step of 2^-240, and keep 53 bits of the
  // least slope that a gradient can bring into range.
  static constexpr mpfr_prec_t kBits = 1400;

  Big(double value) {
    mpfr_init2(value_, kBits);
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  Big(const Big& other) : Big(0.0) { mpfr_set(value_, other.value_, MPFR_RNDN); }
  Big& operator=(const Big&) = delete;
  ~Big() { mpfr_clear(value_); }

  [[nodiscard]] double rounded() const { return mpfr_get_d(value_, MPFR_RNDN); }

  template <class Function, class... Operands>
  static Big of(Function function, const Operands&... operands) {
    Big result(0.0);
    function(result.value_, operands.value_..., MPFR_RNDN);
    return result;
  }

  friend Big operator+(const Big& a, const Big& b) { return of(mpfr_add, a, b); }
  friend Big operator-(const Big& a, const Big& b) { return of(mpfr_sub, a, b); }
  friend Big operator*(const Big& a, const Big& b) { return of(mpfr_mul, a, b); }
  friend Big operator/(const Big& a, const Big& b) { return of(mpfr_div, a, b); }
  friend bool operator<(const Big& a, const Big& b) { return mpfr_less_p(a.value_, b.value_) != 0; }

 private:
  mpfr_t value_;
};

}  // namespace opsweep::test
