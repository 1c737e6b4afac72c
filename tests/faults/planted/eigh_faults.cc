// Mistakes of eigensolvers. The standard profile catches them all.

#include <utility>

#include "faults/planted/eigh_kernel.h"
#include "faults/planted/fault.h"

namespace opsweep::faults {
namespace {

Kernel kernel_with(EighMistake mistake) {
  return [mistake](const Call& call) { solve_eigh(call, mistake); };
}

}  // namespace

void add_eigh_faults(Catalogue& catalogue) {
  using enum EighMistake;
  catalogue.controls["eigh"] = catalogue.controls["eigvalsh"] = kernel_with(none);

  const auto add = [&](EighMistake mistake, const std::string& name, const char* suite,
                       std::vector<Kind> kinds, const char* text) {
    catalogue.faults.push_back({.name = "eigh_" + name,
                                .op = "eigh",
                                .mistake = text,
                                .suite = suite,
                                .kinds = std::move(kinds),
                                .kernel = kernel_with(mistake)});
  };
  add(absolute_tolerance, "absolute_tolerance", "scales", {Kind::value},
      "stops when entries beside the diagonal are below 8 eps, whatever the norm");
  add(absolute_tolerance_above_25, "absolute_tolerance_above_25", "scales", {Kind::value},
      "an absolute tolerance above n = 25 only, as a divide-and-conquer merge may have");
  add(loose_tolerance_above_25, "loose_tolerance_above_25", "structures", {Kind::value},
      "above n = 25, stops at the root of eps");
  add(descending, "descending", "sizes", {Kind::value}, "sorts from the largest eigenvalue down");
  add(sorted_by_magnitude, "sorted_by_magnitude", "sizes", {Kind::value},
      "sorts by absolute value");
  add(vectors_left_unsorted, "vectors_left_unsorted", "sizes", {Kind::value},
      "sorts the eigenvalues but not the vectors");
  add(transposed, "transposed", "sizes", {Kind::value}, "puts the eigenvectors in rows");
  add(conjugated, "conjugated", "sizes", {Kind::value},
      "conjugates the vectors, as when row-major input is read by columns");
  add(skewed_cluster, "skewed_cluster", "structures", {Kind::value},
      "vectors of close eigenvalues lean 0.01 toward each other");
  add(wrong_triangle, "wrong_triangle", "triangles", {Kind::value, Kind::special},
      "reads the other triangle");
  add(both_triangles, "both_triangles", "triangles", {Kind::value, Kind::special},
      "averages the two triangles");
  add(real_parts_only, "real_parts_only", "sizes", {Kind::value}, "drops the imaginary parts");
  add(single_precision, "single_precision", "sizes", {Kind::value}, "rounds f64 input to f32");
  add(symmetrising_overflows, "symmetrising_overflows", "scales", {Kind::range},
      "computes (a + a') / 2, whose sum overflows");
  add(squares_underflow, "squares_underflow", "scales", {Kind::value},
      "loses entries whose squares underflow");
  add(nan_vanishes, "nan_vanishes", "non_finite", {Kind::special}, "treats a NaN as zero");
  add(nan_spreads, "nan_spreads", "batches", {Kind::special, Kind::range},
      "a non-finite matrix spoils the others in its vector");
  add(scale_shared_by_batch, "scale_shared_by_batch", "batches", {Kind::value},
      "takes one tolerance for all matrices in a vector");
  add(subset_from_zero, "subset_from_zero", "subsets", {Kind::value},
      "ignores where a subset starts");
  add(batch_tail_skipped, "batch_tail_skipped", "batches", {Kind::unwritten},
      "leaves the matrices after the last whole vector");
  catalogue.faults.push_back(
      {.name = "eigvalsh_absolute_tolerance_above_25",
       .op = "eigvalsh",
       .mistake = "an absolute tolerance above n = 25, with no vectors to show it",
       .suite = "scales",
       .kinds = {Kind::value},
       .kernel = kernel_with(absolute_tolerance_above_25)});
}

}  // namespace opsweep::faults
