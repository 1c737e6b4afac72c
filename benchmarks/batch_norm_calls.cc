// Prepared calls of opsweep's batch norm and oneDNN's, for batch_norm.py to time beside PyTorch's.

#include <dnnl.hpp>
#include <functional>
#include <string>
#include <unordered_map>

#include "opsweep/kernels.h"

namespace {

using opsweep::DType;
using opsweep::Tensor;

// The same structure as Workload in batch_norm.py.
struct Workload {
  std::int64_t shape[4];
  std::int64_t strides[4];
  bool is_bf16;
  bool is_backward;
  float eps;
  void* x;
  void* grad;
  void* out;
  float* scale;
  float* bias;
  float* mean;
  /// What the library saves beside the mean: inv_std for opsweep, the variance for oneDNN.
  float* spread;
  float* dscale;
  float* dbias;
};

std::function<void()> opsweep_call;
std::function<void()> onednn_call;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void set_opsweep_threads(int threads) { opsweep::set_thread_count(threads); }

void prepare_opsweep(const Workload* work) {
  const auto data = [&](void* first) {
    return Tensor::view(first, {{work->shape, work->shape + 4},
                                work->is_bf16 ? DType::bf16 : DType::f32,
                                {.strides = opsweep::Strides(work->strides, work->strides + 4)}});
  };
  const auto row = [&](float* first) {
    return Tensor::view(first, {{work->shape[1]}, DType::f32});
  };
  const char* op = "batch_norm_train";
  opsweep::Operands inputs{data(work->x), row(work->scale), row(work->bias), {}, {}};
  opsweep::Operands outputs{data(work->out), row(work->mean), row(work->spread), {}, {}};
  if (work->is_backward) {
    op = "batch_norm_bw";
    inputs = {data(work->grad), data(work->x), row(work->scale), {}, outputs[1], outputs[2]};
    outputs = {data(work->out), row(work->dscale), row(work->dbias)};
  }
  const opsweep::Attributes attributes{{"eps", work->eps}};
  opsweep_call = [=] { opsweep::compute(op, inputs, outputs, attributes); };
}

/// Returns the name of the implementation that oneDNN chose, or null if it has none.
const char* prepare_onednn(const Workload* work) {
  using Memory = dnnl::memory;
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  static dnnl::stream stream(engine);
  const Memory::desc data({work->shape, work->shape + 4},
                          work->is_bf16 ? Memory::data_type::bf16 : Memory::data_type::f32,
                          Memory::dims(work->strides, work->strides + 4));
  const Memory::desc row({work->shape[1]}, Memory::data_type::f32, Memory::format_tag::a);
  const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
  const dnnl::batch_normalization_forward::primitive_desc forward(
      engine, dnnl::prop_kind::forward_training, data, data, work->eps, flags, {},
      /*allow_empty=*/true);
  if (!forward) return nullptr;
  std::unordered_map<int, Memory> arguments{{DNNL_ARG_SRC, {data, engine, work->x}},
                                            {DNNL_ARG_SCALE, {row, engine, work->scale}},
                                            {DNNL_ARG_MEAN, {row, engine, work->mean}},
                                            {DNNL_ARG_VARIANCE, {row, engine, work->spread}}};
  dnnl::primitive primitive;
  static std::string implementation;
  if (work->is_backward) {
    const dnnl::batch_normalization_backward::primitive_desc backward(
        engine, dnnl::prop_kind::backward, data, data, data, work->eps, flags, forward);
    primitive = dnnl::batch_normalization_backward(backward);
    implementation = backward.impl_info_str();
    arguments.insert({{DNNL_ARG_DIFF_DST, {data, engine, work->grad}},
                      {DNNL_ARG_DIFF_SRC, {data, engine, work->out}},
                      {DNNL_ARG_DIFF_SCALE, {row, engine, work->dscale}},
                      {DNNL_ARG_DIFF_SHIFT, {row, engine, work->dbias}}});
  } else {
    primitive = dnnl::batch_normalization_forward(forward);
    implementation = forward.impl_info_str();
    arguments.insert(
        {{DNNL_ARG_SHIFT, {row, engine, work->bias}}, {DNNL_ARG_DST, {data, engine, work->out}}});
  }
  onednn_call = [=] {
    primitive.execute(stream, arguments);
    stream.wait();
  };
  return implementation.c_str();
}

void run_opsweep() { opsweep_call(); }
void run_onednn() { onednn_call(); }
}
#pragma GCC visibility pop
