#include "faults/planted/batch_norm_kernel.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace opsweep::faults {
namespace {

using batch_norm::Arguments;
using batch_norm::Direction;

// Calls `visit(channel, index within it, row-major position)`.
template <class Visit>
void for_each_place(const Arguments& args, const Visit& visit) {
  std::int64_t position = 0;
  for (std::int64_t n = 0; n < args.batch; ++n) {
    for (std::int64_t c = 0; c < args.statistics; ++c) {
      for (std::int64_t i = 0; i < args.plane; ++i) visit(c, n * args.plane + i, position++);
    }
  }
}

std::vector<Channel> read_channels(const Arguments& args) {
  std::vector<Channel> channels(args.statistics);
  for (const auto& [tensor, field] :
       {std::pair(&args.x, &Channel::x), {&args.grad, &Channel::grad}}) {
    if (!*tensor) continue;
    const std::vector<float> values = (*tensor)->values();
    for (Channel& channel : channels) (channel.*field).resize(args.values_per_statistic());
    for_each_place(args, [&, own = field](auto c, auto i, auto position) {
      (channels[c].*own)[i] = values[position];
    });
  }
  for (const auto& [tensor, field] : {std::pair(&args.scale, &Channel::scale),
                                      {&args.bias, &Channel::bias},
                                      {&args.mean, &Channel::old_mean},
                                      {&args.variance, &Channel::old_variance},
                                      {&args.inv_std, &Channel::inv_std}}) {
    if (!*tensor) continue;
    const std::vector<float> values = (*tensor)->values();
    for (std::size_t c = 0; c < channels.size(); ++c) channels[c].*field = values[c];
  }
  return channels;
}

void measure(Channel& c, const Arguments& args) {
  if (args.uses_given_statistics()) {
    c.mean = c.old_mean;
    c.variance = c.old_variance;
    if (args.inv_std) return;
  } else {
    c.mean = std::accumulate(c.x.begin(), c.x.end(), 0.0) / c.count();
    for (const double x : c.x) c.variance += (x - c.mean) * (x - c.mean);
    c.variance /= c.count();
  }
  c.inv_std = 1 / std::sqrt(c.variance + args.eps);
}

void finish_forward(Channel& c, const Arguments& args) {
  for (std::size_t i = 0; i < c.x.size(); ++i) {
    c.result[i] = std::clamp(c.scale * c.normalised(i) + c.bias, args.floor, args.ceiling);
  }
  const double f = args.momentum;
  c.new_mean = (1 - f) * c.old_mean + f * c.mean;
  c.new_variance = (1 - f) * c.old_variance + f * c.variance * c.count() / (c.count() - 1);
}

void finish_backward(Channel& c, const Arguments& args) {
  for (std::size_t i = 0; i < c.x.size(); ++i) {
    const double y = c.scale * c.normalised(i) + c.bias;
    if (args.has_activation && (y <= args.floor || y >= args.ceiling)) c.grad[i] = 0;
    c.dbias += c.grad[i];
    c.dscale += c.grad[i] * c.normalised(i);
  }
  for (std::size_t i = 0; i < c.x.size(); ++i) {
    const double projection = (c.dbias + c.normalised(i) * c.dscale) / c.count();
    c.result[i] = c.scale * c.inv_std * (c.grad[i] - projection);
  }
}

void finish(Channel& channel, const Arguments& args) {
  channel.result.resize(channel.x.size());
  (args.direction == Direction::backward ? finish_backward : finish_forward)(channel, args);
}

void write_channels(const std::vector<Channel>& channels, const Arguments& args) {
  if (const std::optional<Tensor>& output = args.y ? args.y : args.dx) {
    Values values(output->size());
    for_each_place(
        args, [&](auto c, auto i, auto position) { values[position] = channels[c].result[i]; });
    store(values, *output);
  }
  for (const auto& [tensor, field] : {std::pair(&args.saved_mean, &Channel::mean),
                                      {&args.saved_inv_std, &Channel::inv_std},
                                      {&args.new_running_mean, &Channel::new_mean},
                                      {&args.new_running_var, &Channel::new_variance},
                                      {&args.dscale, &Channel::dscale},
                                      {&args.dbias, &Channel::dbias}}) {
    if (!*tensor) continue;
    Values values((*tensor)->size());
    std::ranges::transform(channels, values.begin(), field);
    store(values, **tensor);
  }
}

}  // namespace

Kernel batch_norm_kernel(BatchNormMistake mistake) {
  return [mistake = std::move(mistake)](const Call& call) {
    Arguments args(call);
    if (mistake.in_problem) mistake.in_problem(args);
    std::vector<Channel> channels = read_channels(args);
    for (std::size_t c = 0; c < channels.size(); ++c) {
      measure(channels[c], args);
      if (mistake.after_measuring) mistake.after_measuring(channels[c], args);
      if (mistake.between_channels && c > 0) mistake.between_channels(channels[c - 1], channels[c]);
      finish(channels[c], args);
      if (mistake.after_finishing) mistake.after_finishing(channels[c], args);
    }
    write_channels(channels, args);
  };
}

void add_batch_norm_controls(Catalogue& catalogue) {
  for (const char* op : {"batch_norm_train", "batch_norm_infer", "batch_norm_bw"}) {
    catalogue.controls.emplace(op, batch_norm_kernel());
  }
}

}  // namespace opsweep::faults
