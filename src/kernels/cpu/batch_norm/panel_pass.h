#pragma once

#include <cstdint>

#include "kernels/cpu/batch_norm/plan.h"
#include "kernels/cpu/batch_norm/stage.h"
#include "kernels/cpu/batch_norm/statistics.h"

namespace opsweep::cpu::batch_norm {

/// One thread's share of one pass over a panel, with arithmetic in `Real`. It uses thread-local
/// scratch memory, so a thread may have only one PanelPass at a time.
template <class Real>
class PanelPass {
 public:
  PanelPass(const Arguments& args, const Plan& plan, const Panel& panel, const PanelState& state,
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
  /// Calls `visit(tile)` for each tile of a range of rows. The tiles point into the operands, not
  /// into the staging buffers.
  template <class Visit>
  void for_each_tile(std::int64_t begin, std::int64_t end, const Visit& visit) const;
  void run(const Tile& stored);

  const Arguments& args_;
  const Plan& plan_;
  const Panel& panel_;
  Pass pass_;
  Columns<Real>& columns_;
  PerOperand<Stage*> stages_{};  ///< null for an operand that is accessed in place
  TileKernels<Real> kernels_{};
  std::int64_t tile_rows_;
  std::int64_t prefetch_distance_ = 0;
};

extern template class PanelPass<float>;
extern template class PanelPass<double>;

}  // namespace opsweep::cpu::batch_norm
