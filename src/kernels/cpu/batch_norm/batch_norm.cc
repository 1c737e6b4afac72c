// Runs each panel (see plan.h) through its passes, and divides the work among threads. A pass runs
// in f32, or in f64 for a panel where f32 would overflow, underflow or cancel.

#include "kernels/cpu/batch_norm/batch_norm.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/batch_norm/panel_pass.h"
#include "opsweep/kernels.h"
#include "support/threads.h"

namespace opsweep::cpu {
namespace batch_norm {
namespace {

// Waking a thread takes a few microseconds, about as long as processing this many elements.
constexpr std::int64_t kElementsPerThread = 1 << 15;

class Job {
 public:
  explicit Job(const Arguments& args) : args_(args), plan_(args), statistics_(args, plan_) {}

  void run() && {
    const std::int64_t panels = plan_.panel_count();
    // Splitting each panel among the threads adds a barrier after every pass, so it must balance
    // the load clearly better than giving each thread whole panels.
    shares_parts_ = busy_share(plan_.parts) > busy_share(panels) * 1.1;
    const auto run_panels = [&](std::int64_t begin, std::int64_t end) {
      static thread_local PanelState state;
      for (std::int64_t index = begin; index < end; ++index) run_panel(plan_.panel(index), state);
    };
    if (shares_parts_) {
      part_sums_.resize(plan_.parts * 2 * plan_.pattern.statistics);
      run_panels(0, panels);
    } else {
      const std::int64_t elements = plan_.values_per_statistic() * plan_.pattern.statistics;
      parallel_ranges(panels, divide_up(kElementsPerThread, elements), run_panels);
    }
    statistics_.write_outputs();
  }

 private:
  // Thread utilisation, from 0 to 1, when the work is this many equal pieces.
  static double busy_share(std::int64_t pieces) {
    return static_cast<double>(pieces) / static_cast<double>(round_up(pieces, thread_count()));
  }

  void run_panel(const Panel& panel, PanelState& state) {
    if (args_.uses_given_statistics()) {
      statistics_.take_given(panel, state);
    } else {
      statistics_.guess_centers(panel, state);
      sum<float>(Pass::moments, panel, state);
      if (!statistics_.are_moments_accurate(panel, state)) sum<double>(Pass::moments, panel, state);
      statistics_.take_moments(panel, state);
    }
    bool fits_f32 = statistics_.set_forward_terms(panel, state);
    const bool is_backward = args_.direction == Direction::backward;
    if (is_backward) {
      if (fits_f32) sum<float>(Pass::gradient_sums, panel, state);
      fits_f32 = fits_f32 && Statistics::are_sums_finite(panel, state);
      if (!fits_f32) sum<double>(Pass::gradient_sums, panel, state);
      fits_f32 &= statistics_.take_gradient_sums(panel, state);
    }
    if (plan_.storage[kOut].origin == nullptr) return;
    const Pass last = is_backward ? Pass::input_gradient : Pass::normalise;
    fits_f32 ? write<float>(last, panel, state) : write<double>(last, panel, state);
  }

  // Each part is summed separately and the parts are then added in order, so the result is the same
  // whether or not threads share the panel.
  template <class Real>
  void sum(Pass pass, const Panel& panel, PanelState& state) {
    const std::int64_t size = panel.size();
    for (Line<double>& sums : state.sums) std::fill_n(sums.begin(), size, 0.0);
    const auto add = [&](const double* first, const double* second) {
      for (std::int64_t s = 0; s < size; ++s) {
        state.sums[0][s] += first[s];
        state.sums[1][s] += second[s];
      }
    };
    if (!shares_parts_) {
      static thread_local Sums sums;
      PanelPass<Real> walker(args_, plan_, panel, state, pass);
      for (std::int64_t part = 0; part < plan_.parts; ++part) {
        walker.sum(part, sums[0].data(), sums[1].data());
        add(sums[0].data(), sums[1].data());
      }
      return;
    }
    const auto sums_of = [&](std::int64_t part) { return &part_sums_[part * 2 * size]; };
    parallel_ranges(plan_.parts, 1, [&](std::int64_t begin, std::int64_t end) {
      PanelPass<Real> walker(args_, plan_, panel, state, pass);
      for (std::int64_t part = begin; part < end; ++part) {
        walker.sum(part, sums_of(part), sums_of(part) + size);
      }
    });
    for (std::int64_t part = 0; part < plan_.parts; ++part)
      add(sums_of(part), sums_of(part) + size);
  }

  template <class Real>
  void write(Pass pass, const Panel& panel, const PanelState& state) const {
    const auto write_parts = [&](std::int64_t begin, std::int64_t end) {
      PanelPass<Real>(args_, plan_, panel, state, pass).write(begin, end);
    };
    shares_parts_ ? parallel_ranges(plan_.parts, 1, write_parts) : write_parts(0, plan_.parts);
  }

  const Arguments& args_;
  Plan plan_;
  Statistics statistics_;
  /// Whether all threads work on one panel at a time, rather than each on panels of its own.
  bool shares_parts_ = false;
  std::vector<double> part_sums_;
};

}  // namespace
}  // namespace batch_norm

void run_batch_norm(const Call& call) {
  const batch_norm::Arguments args(call);
  if (args.x->size() > 0) batch_norm::Job(args).run();
}

}  // namespace opsweep::cpu
