// Faults in memory, in state that outlives a call, and in returning at all.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <utility>

#include "faults/planted/gradient_kernel.h"
#include "support/integers.h"

namespace opsweep::faults {
namespace {

constexpr std::int64_t kVectorBytes = 32;

void store_whole_vectors(Call& call) {
  const std::span<std::byte> bytes = call.outputs[0]->buffer(0);
  std::fill_n(bytes.data() + bytes.size(),
              round_up(std::ssize(bytes), kVectorBytes) - std::ssize(bytes), std::byte{0});
}

// As a do-while loop does.
void write_once_at_least(Call& call) {
  if (call.outputs[0]->size() == 0) *call.outputs[0]->buffer(0).data() = std::byte{0};
}

void use_grad_as_scratch(const Call& call) {
  const Values dx = evaluate(call)[0];
  store(dx, *call.outputs[0]);
  if (call.inputs[0]->geometry().is_contiguous()) store(dx, *call.inputs[0]);
}

void add_to_output(Values& values, const Tensor& output) {
  const std::vector<float> before = output.values();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += before[i];
}

void write_only_nonzeros(const Call& call) {
  const Values dx = evaluate(call)[0];
  skipping([&](const Geometry&, std::int64_t i) { return dx[i] == 0; })(call);
}

// Either rounding of the element is within the bound, so only a second call can tell.
void race_on_last_bit(Values& values, const Tensor& output) {
  static bool lost_race = true;
  lost_race = !lost_race;
  if (!lost_race || output.dtype() != DType::f32) return;
  const auto inexact = std::ranges::find_if(values, [](double v) {
    return std::isnormal(static_cast<float>(v)) && static_cast<float>(v) != v;
  });
  if (inexact == values.end()) return;
  const auto nearest = static_cast<float>(*inexact);
  *inexact = std::nextafter(nearest, *inexact > nearest ? HUGE_VALF : -HUGE_VALF);
}

void cache_alpha_by_shape(Call& call) {
  static std::map<std::pair<Shape, DType>, Attributes> programs;
  const Tensor& x = *call.inputs[1];
  call.attributes = programs.try_emplace({x.shape(), x.dtype()}, call.attributes).first->second;
}

void cache_strides_by_shape(Call& call) {
  static std::map<Shape, Placement> plans;
  const Tensor& x = *call.inputs[1];
  if (!x.geometry().placement().is_strided()) return;
  call.inputs[1] = misread(x, plans.try_emplace(x.shape(), x.geometry().placement()).first->second);
}

void cache_upload_by_address(Call& call) {
  static const std::byte* address = nullptr;
  static std::optional<Tensor> uploaded;
  const Tensor& x = *call.inputs[1];
  const bool hit = address == x.address({}) && uploaded->shape() == x.shape() &&
                   uploaded->dtype() == x.dtype() &&
                   uploaded->geometry().placement() == x.geometry().placement();
  if (!hit) uploaded = misread(x, x.geometry());
  address = x.address({});
  call.inputs[1] = uploaded;
}

void fail_past_rank_eight(Call& call) {
  if (call.inputs[0]->shape().size() > 8) throw std::length_error("too many dimensions");
}

void divide_by_size(Call& call) {
  if (call.inputs[0]->size() == 0) std::raise(SIGFPE);
}

void follow_every_output(Call& call) {
  if (!call.outputs[0]) std::raise(SIGSEGV);
}

void wait_for_every_core(Call& call) {
  const Geometry& geometry = call.outputs[0]->geometry();
  if (geometry.placement().is_sharded() && geometry.shards().size() < geometry.buffer_count()) {
    std::this_thread::sleep_for(std::chrono::hours(24));
  }
}

}  // namespace

void add_gradient_runtime_faults(Catalogue& catalogue) {
  using enum Kind;
  const std::vector<Fault> faults{
      {"tail_stored_whole",
       "elu_bw",
       "stores a whole vector at the end",
       "shapes",
       {overrun},
       with_call(store_whole_vectors)},
      {"empty_tensor_written",
       "elu_bw",
       "writes before it tests the count",
       "shapes",
       {overrun},
       with_call(write_once_at_least)},
      {"grad_used_as_scratch",
       "elu_bw",
       "leaves the result in grad too",
       "shapes",
       {input_changed},
       use_grad_as_scratch},
      {"accumulates",
       "elu_bw",
       "adds to what the output held",
       "shapes",
       {unwritten, value},
       with_result(add_to_output)},
      {"zeros_unwritten",
       "hardtanh_bw",
       "takes the output to start as zeros",
       "shapes",
       {unwritten},
       write_only_nonzeros},

      {"last_bit_race",
       "elu_bw",
       "every second call rounds one element the other way",
       "state",
       {nondeterministic},
       with_result(race_on_last_bit)},
      {"alpha_cached_by_shape",
       "elu_bw",
       "a program cache whose key lacks alpha",
       "dense",
       {value},
       with_call(cache_alpha_by_shape)},
      {"strides_cached_by_shape",
       "elu_bw",
       "a plan cache whose key lacks the strides",
       "strides",
       {value},
       with_call(cache_strides_by_shape)},
      {"input_cached_by_address",
       "elu_bw",
       "skips the upload of an x that it has seen there",
       "state",
       {value},
       with_call(cache_upload_by_address)},

      {"rank_limit",
       "elu_bw",
       "gives an error past eight dimensions, instead of declining",
       "shapes",
       {error},
       with_call(fail_past_rank_eight)},
      {"divides_by_size",
       "elu_bw",
       "divides by zero for an empty tensor",
       "shapes",
       {crash},
       with_call(divide_by_size)},
      {"null_output_followed",
       "addcmul_bw",
       "writes da though it is not wanted",
       "outputs",
       {crash},
       with_call(follow_every_output)},
      {"waits_for_idle_cores",
       "elu_bw",
       "waits at a barrier for cores that have no shard",
       "shards",
       {timeout},
       with_call(wait_for_every_core)},
  };
  std::ranges::copy(faults, std::back_inserter(catalogue.faults));
}

}  // namespace opsweep::faults
