#pragma once

#include <cstdint>

#include "kernels/cpu/batch_norm/plan.h"
#include "kernels/cpu/batch_norm/stage.h"
#include "kernels/cpu/batch_norm/statistics.h"

namespace opsweep::cpu::batch_norm {

/// One thread's share of one pass over a panel, with arithmetic in `Real`. A thread may have only
/// one at a time, since it uses the thread's scratch memory.
template <class Real>
class PanelPass {
 public:
  PanelPass(const Problem& problem, const Plan& plan, const Panel& panel, const PanelState& state,
            Pass pass);

  /// For a summing pass. Sets the part's two sums for each statistic of the panel.
  void sum(std::int64_t part, double* first, double* second);

  /// For a pass with an output. Writes the parts from `begin` up to `end`.
  void write(std::int64_t begin, std::int64_t end);

 private:
  void choose_kernels();
  void choose_prefetch();
  void spread_terms(const PanelState& state);
  [[nodiscard]] bool uses(Operand operand) const;
  /// Calls `visit(tile)` for the tiles of a range of rows, which lie in the operands themselves.
  template <class Visit>
  void for_each_tile(std::int64_t begin, std::int64_t end, const Visit& visit) const;
  void run(const Tile& stored);

  const Problem& problem_;
  const Plan& plan_;
  const Panel& panel_;
  Pass pass_;
  Columns<Real>& columns_;
  PerOperand<Stage*> stages_{};  ///< null for an operand that is used where it lies
  TileKernels<Real> kernels_{};
  std::int64_t tile_rows_;
  std::int64_t prefetch_distance_ = 0;
};

extern template class PanelPass<float>;
extern template class PanelPass<double>;

}  // namespace opsweep::cpu::batch_norm
