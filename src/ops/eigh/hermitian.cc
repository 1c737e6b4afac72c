#include "ops/eigh/hermitian.h"

#include <algorithm>
#include <cmath>

namespace opsweep::eigh {

Hermitian::Hermitian(const Arguments& args, std::int64_t index)
    : n(args.n), is_complex(opsweep::is_complex(args.a.dtype())), entries(n * n) {
  read_exact(args.a, index * n * n, entries);
  for (std::int64_t i = 0; i < n; ++i) {
    entries[i * n + i].imag(0);
    for (std::int64_t j = 0; j < i; ++j) {
      ExactValue& below = entries[i * n + j];
      ExactValue& above = entries[j * n + i];
      (args.lower ? above : below) = std::conj(args.lower ? below : above);
    }
  }
  for (const ExactValue entry : entries) {
    has_nan |= std::isnan(entry.real()) || std::isnan(entry.imag());
    is_finite &= std::isfinite(entry.real()) && std::isfinite(entry.imag());
  }
  if (!is_finite) return;

  const double min_normal = float_format(args.a.dtype()).min_normal;
  for (std::int64_t i = 0; i < n; ++i) {
    Wide row_sum = 0;
    for (const ExactValue entry : std::span(entries).subspan(i * n, n)) {
      Wide square = 0;
      for (const Wide part : {entry.real(), entry.imag()}) {
        square += part * part;
        if (std::abs(part) < min_normal) subnormal_norm += part * part;
      }
      frobenius_norm += square;
      row_sum += is_complex ? std::sqrt(square) : std::abs(entry.real());
    }
    one_norm = std::max(one_norm, row_sum);
  }
  frobenius_norm = std::sqrt(frobenius_norm);
  subnormal_norm = std::sqrt(subnormal_norm);
}

}  // namespace opsweep::eigh
