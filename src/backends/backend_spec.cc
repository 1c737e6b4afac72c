// From the value of --backend to an open backend.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "backends/backend.h"
#include "backends/c_backend.h"
#include "backends/cpu_backend.h"
#include "ops/registry.h"
#include "support/plugins.h"
#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::array<std::string_view, 4> kFileEndings{".so", ".py", ".json", ".pickle"};

struct BuiltInPlugin {
  std::string_view name;
  std::string_view needs;
  std::string_view remedy;
  std::string_view caveat;
};

constexpr std::string_view kUntried = "its collectives have never run on several GPUs";
constexpr std::array<BuiltInPlugin, 4> kPlugins{{
    {"mpi", "Open MPI", "on Debian or Ubuntu, install libopenmpi-dev and openmpi-bin"},
    {"cuda", "CUDA", "put the nvcc of CUDA 13 on the PATH"},
    {"nccl", "CUDA or NCCL", "put the nvcc of CUDA 13 on the PATH, install NCCL", kUntried},
    {"nvidia", "CUDA, cuDNN or NCCL", "put the nvcc of CUDA 13 on the PATH, install cuDNN and NCCL",
     kUntried},
}};

const BuiltInPlugin* find_built_in(std::string_view name) {
  const auto* const found = std::ranges::find(kPlugins, name, &BuiltInPlugin::name);
  return found == kPlugins.end() ? nullptr : found;
}

bool is_file_name(std::string_view text) {
  return std::ranges::any_of(kFileEndings, [&](auto ending) { return text.ends_with(ending); }) ||
         text.find(".so.") != std::string_view::npos;
}

}  // namespace

BackendSpec BackendSpec::parse(std::string_view text) {
  // A path may hold a colon too, so the device starts at the first one that follows a file's name.
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = text.find(':', end + 1);
    BackendSpec spec{std::string(text.substr(0, end))};
    if (!is_file_name(spec.target)) continue;
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(spec.target, ignored)) {
      throw Error(fmt::format("the backend file {} does not exist", spec.target));
    }
    if (end != std::string_view::npos) spec.device = text.substr(end + 1);
    return spec;
  }
  const std::size_t colon = text.find(':');
  BackendSpec spec{lower_case(text.substr(0, colon))};
  if (colon != std::string_view::npos) spec.device = text.substr(colon + 1);
  if (std::ranges::count(built_in_backends(), spec.target) > 0) return spec;
  if (spec.target.find_first_of("/.") != std::string::npos) {
    throw Error(fmt::format("a backend file ends in .so, .py or .json, and {} does not", text));
  }
  throw Error(unknown_name("backend", spec.target, built_in_backends()));
}

bool BackendSpec::needs_python() const {
  if (!is_file_name(target)) return target != "cpu" && find_built_in(target) == nullptr;
  return target.ends_with(".py") || target.ends_with(".json") || target.ends_with(".pickle");
}

std::string BackendSpec::to_string() const {
  return device.empty() ? target : target + ":" + device;
}

std::vector<std::string> built_in_backends() {
  std::vector<std::string> names{"cpu"};
  for (const BuiltInPlugin& plugin : kPlugins) names.emplace_back(plugin.name);
  names.insert(names.end(), {"torch", "torch-compile", "jax", "ttnn"});
  return names;
}

std::string built_in_plugin(std::string_view name) {
  if (const auto path = find_plugin(fmt::format("opsweep-{}.so", name))) return *path;
  const BuiltInPlugin& plugin = *find_built_in(name);
  throw Error(fmt::format("opsweep was built without {}; {}, and build it again", plugin.needs,
                          plugin.remedy));
}

std::string_view caveat_of(const BackendSpec& spec) {
  const BuiltInPlugin* const plugin = find_built_in(spec.target);
  const bool is_built = plugin != nullptr && find_plugin(fmt::format("opsweep-{}.so", spec.target));
  return is_built ? plugin->caveat : "";
}

std::unique_ptr<Backend> open_native_backend(const BackendSpec& spec) {
  if (spec.target == "cpu") {
    std::vector<std::string> all;
    std::ranges::transform(Registry().all(), std::back_inserter(all), &Operator::name);
    return open_c_backend(cpu_backend(), spec.device, "", std::move(all));
  }
  const bool is_built_in = find_built_in(spec.target) != nullptr;
  return open_library_backend(is_built_in ? built_in_plugin(spec.target) : spec.target,
                              spec.device);
}

}  // namespace opsweep
