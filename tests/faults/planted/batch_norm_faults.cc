// Faults in batch norm: its statistics, its conventions, its gradient and its addressing.

#include <cmath>
#include <utility>

#include "faults/planted/batch_norm_kernel.h"

namespace opsweep::faults {
namespace {

using batch_norm::Arguments;
using Step = BatchNormMistake::Step;

constexpr const char* kTrain = "batch_norm_train";
constexpr const char* kInfer = "batch_norm_infer";
constexpr const char* kBackward = "batch_norm_bw";

Kernel in_problem(std::function<void(Arguments&)> change) {
  return batch_norm_kernel({.in_problem = std::move(change)});
}
Kernel in_statistics(Step step) { return batch_norm_kernel({.after_measuring = std::move(step)}); }
Kernel in_results(Step step) { return batch_norm_kernel({.after_finishing = std::move(step)}); }

void set_variance(Channel& c, const Arguments& args, double variance) {
  c.variance = variance;
  c.inv_std = 1 / std::sqrt(variance + args.eps);
}

// The sums are exact, so that only the cancellation is at fault.
void one_pass_variance(Channel& c, const Arguments& args) {
  if (args.uses_given_statistics()) return;
  const auto mean_square = static_cast<float>(c.variance + c.mean * c.mean);
  const auto mean = static_cast<float>(c.mean);
  set_variance(c, args, std::max(mean_square - mean * mean, 0.0F));
}

void sum_in_sequence(Channel& c, const Arguments& args) {
  float sum = 0;
  float squares = 0;
  for (const double x : c.x) sum += static_cast<float>(x);
  for (const double x : c.x) squares += static_cast<float>((x - c.mean) * (x - c.mean));
  // Leaves overflow to another fault.
  if (!std::isfinite(sum + squares)) return;
  c.mean = sum / c.count();
  set_variance(c, args, squares / c.count());
}

void round_statistics_like_x(Channel& c, const Arguments& args) {
  const FloatFormat format = float_format(args.x->dtype());
  c.mean = format.round(c.mean);
  c.inv_std = format.round(c.inv_std);
}

void drop_last_value(Channel& c, const Arguments& /*args*/) {
  if (c.x.size() > 16 && c.x.size() % 16 != 0) c.mean -= c.x.back() / c.count();
}

// Adds back a term that the right dx subtracts.
Kernel without_term(std::function<double(const Channel&, std::size_t)> term) {
  return in_results([term = std::move(term)](Channel& c, const Arguments&) {
    for (std::size_t i = 0; i < c.x.size(); ++i) {
      c.result[i] += c.scale * c.inv_std * term(c, i) / c.count();
    }
  });
}

// What a workspace holds that no forward call has filled.
void read_absent_statistics(Channel& c, const Arguments& args) {
  if (args.mean) return;
  c.mean = 0;
  c.inv_std = 1;
}

void read_grad_like_x(Arguments& args) {
  const Placement placement = args.x->geometry().placement();
  args.grad = misread(*args.grad, placement);
}

// Takes a stride of 1 in the height to mean channels first, even if the height is 1.
void trust_unit_stride_of_height(Arguments& args) {
  const Geometry& geometry = args.x->geometry();
  if (geometry.shape().size() != 4 || geometry.shape()[2] != 1) return;
  if (geometry.strides()[2] == 1) args.x = misread(*args.x, Placement{});
}

void ignore_mode(Arguments& args) {
  const std::int64_t channels = args.x->shape()[1];
  if (channels == 0) return;
  args.plane *= args.statistics / channels;
  args.statistics = channels;
}

void drop_activation(Arguments& args) { args.has_activation = false; }

}  // namespace

void add_batch_norm_faults(Catalogue& catalogue) {
  const auto add = [&](const std::string& name, const char* op, const char* mistake,
                       const char* suite, Kernel kernel, std::vector<Kind> kinds = {Kind::value},
                       Exception exception = {}) {
    catalogue.faults.push_back({"bn_" + name, op, mistake, suite, std::move(kinds),
                                std::move(kernel), std::move(exception)});
  };

  add("one_pass", kTrain, "takes the variance as E[x^2] - E[x]^2 in f32", "values",
      in_statistics(one_pass_variance));
  add("one_pass_bw", kBackward, "recomputes the variance as E[x^2] - E[x]^2 in f32", "values",
      in_statistics(one_pass_variance));
  add("unbiased", kTrain, "normalises with the unbiased variance", "options",
      in_statistics([](Channel& c, const Arguments& p) {
        c.inv_std = 1 / std::sqrt(c.variance * c.count() / (c.count() - 1) + p.eps);
      }));
  const Kernel eps_outside = in_statistics([](Channel& c, const Arguments& p) {
    if (!p.inv_std) c.inv_std = 1 / (std::sqrt(c.variance) + p.eps);
  });
  add("eps_outside", kTrain, "adds eps after the root", "options", eps_outside);
  add("eps_outside_infer", kInfer, "adds eps after the root", "options", eps_outside);
  add("default_eps", kBackward, "ignores eps and takes 1e-5", "options",
      in_problem([](Arguments& p) { p.eps = 1e-5; }));
  add("narrow_statistics", kTrain, "rounds the statistics to the type of x", "dtypes",
      in_statistics(round_statistics_like_x));
  add("squares_overflow", kTrain, "keeps the variance in f32, where it overflows", "range",
      in_statistics([](Channel& c, const Arguments& p) {
        set_variance(c, p, float_format(DType::f32).round(c.variance));
      }),
      {Kind::range});
  add("sequential_sum", kTrain, "sums a long channel in sequence, in f32", "large",
      in_statistics(sum_in_sequence), {Kind::value},
      {"the standard bound covers every order of summation"});
  add("tail_dropped", kTrain, "leaves the end of a last, partial vector out of the mean", "options",
      in_statistics(drop_last_value));
  add("nan_leaks", kTrain, "resets its sums between channels by multiplying by zero", "values",
      batch_norm_kernel({.between_channels = [](const Channel& before, Channel& c) {
        c.mean += 0 * before.mean;
      }}));
  add("nan_swallowed", kTrain, "turns a NaN result into zero", "values",
      in_results([](Channel& c, const Arguments&) {
        for (double& y : c.result) y = std::isnan(y) ? 0 : y;
      }),
      {Kind::special});

  add("reversed_momentum", kTrain, "weights the old statistics by the momentum", "options",
      in_problem([](Arguments& p) { p.momentum = 1 - p.momentum; }));
  add("biased_running", kTrain, "accumulates the biased variance", "options",
      in_results([](Channel& c, const Arguments& p) {
        c.new_variance -= p.momentum * c.variance / (c.count() - 1);
      }));
  add("eps_in_running", kTrain, "accumulates the variance with eps in it", "options",
      in_results([](Channel& c, const Arguments& p) { c.new_variance += p.momentum * p.eps; }));
  add("saves_variance", kTrain, "saves the variance for its inverse root", "options",
      in_results([](Channel& c, const Arguments&) { c.inv_std = c.variance; }));
  add("saved_unwritten", kTrain, "saves statistics only along with running ones", "options",
      in_problem([](Arguments& p) {
        if (!p.variance) p.saved_mean.reset();
      }),
      {Kind::unwritten});
  add("absent_saved_read", kBackward, "reads saved statistics that are absent", "options",
      in_statistics(read_absent_statistics));
  const Kernel recomputes = in_problem([](Arguments& p) { p.mean.reset(); });
  add("saved_ignored", kBackward, "recomputes statistics that are given", "options", recomputes);
  add("running_ignored", kInfer, "uses the batch's statistics though given others", "options",
      recomputes);

  add("dx_without_mean", kBackward, "leaves the mean of grad in dx", "options",
      without_term([](const Channel& c, std::size_t) { return c.dbias; }));
  add("dx_without_projection", kBackward, "leaves the term with dscale out of dx", "options",
      without_term([](const Channel& c, std::size_t i) { return c.normalised(i) * c.dscale; }));
  add("dscale_unnormalised", kBackward, "leaves inv_std out of dscale", "options",
      in_results([](Channel& c, const Arguments&) { c.dscale /= c.inv_std; }));
  add("activation_ignored", kBackward, "passes the gradient through any activation", "activations",
      in_problem(drop_activation));
  add("ceiling_ignored", kBackward, "treats clip and clamp as having no upper limit", "activations",
      in_problem([](Arguments& p) { p.ceiling = HUGE_VAL; }));

  add("grad_like_x", kBackward, "reads grad in the layout of x", "strides",
      in_problem(read_grad_like_x));
  add("unit_stride_trusted", kTrain, "guesses the layout from the stride of a dimension of size 1",
      "strides", in_problem(trust_unit_stride_of_height));
  add("mode_ignored", kTrain, "is always spatial", "options", in_problem(ignore_mode));
}

}  // namespace opsweep::faults
