// The native kernels on a GPU. A Tensor here holds a device's addresses, so the package never hands
// one to a user.

#include <dlfcn.h>

#include <stdexcept>

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "backends/gpu_library.h"
#include "bindings.h"
#include "kernels/checked_call.h"
#include "opsweep/error.h"

namespace opsweep::python {
namespace {

using namespace nb::literals;

const OpsweepGpuLibrary& gpu_library() {
  static const OpsweepGpuLibrary* const library = [] {
    void* const plugin = dlopen(built_in_plugin("cuda").c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = plugin != nullptr ? dlsym(plugin, "opsweep_gpu_library") : nullptr;
    if (entry == nullptr) throw Error(dlerror());
    return reinterpret_cast<decltype(&opsweep_gpu_library)>(entry)();
  }();
  return *library;
}

template <class Function, class... Arguments>
void call_gpu(Function function, Arguments... arguments) {
  const auto [code, message] = call_with_message(function, arguments...);
  if (code != OPSWEEP_OK) throw std::runtime_error(message);
}

void compute_on_gpu(std::string_view op, const Operands& inputs, const Operands& outputs,
                    const Attributes& attributes, int device, std::uintptr_t stream, bool waits) {
  const Call call = checked_call(op, inputs, outputs, attributes);
  const CCall exported(call, {kDLCUDA, device});
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream by its number
  call_gpu(gpu_library().compute, exported.get(), device, reinterpret_cast<void*>(stream), waits);
}

Tensor allocate_on_gpu(Shape shape, std::string_view dtype, int device) {
  Geometry geometry(std::move(shape), parse_dtype(dtype));
  void* data = nullptr;
  call_gpu(gpu_library().allocate, device, std::max<std::size_t>(geometry.total_bytes(), 1), &data);
  const std::shared_ptr<void> owner(data, gpu_library().release);
  return Tensor::view(data, std::move(geometry), owner);
}

}  // namespace

void bind_gpu(nb::module_& module) {
  module.def("compute_on_gpu", compute_on_gpu, "op"_a, "inputs"_a, "outputs"_a, "attributes"_a,
             "device"_a, "stream"_a, "waits"_a, nb::call_guard<nb::gil_scoped_release>());
  module.def("allocate_on_gpu", allocate_on_gpu, "shape"_a, "dtype"_a, "device"_a);
}

}  // namespace opsweep::python
