#include "backends/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "case/case.h"
#include "kernels/cpu/streaming.h"

namespace opsweep {
namespace {

std::optional<std::string_view> missing_ability(const Abilities& takes, const Geometry& geometry) {
  const Placement& placement = geometry.placement();
  if (!takes.has(geometry.dtype())) return to_string(geometry.dtype());
  if (info_of(geometry.dtype()).needs_tiles && !takes.block_floats) return "block floats";
  if (geometry.is_tiled() && !takes.tiles) return "tiles";
  if (placement.sharding != Sharding::none && !takes.shards) return "shards";
  if (placement.is_strided() && !geometry.is_contiguous() && !takes.strides) return "strides";
  return std::nullopt;
}

[[noreturn]] void decline_for_lack_of(std::string_view ability) {
  throw Unsupported(fmt::format("the backend does not take {}", ability), std::string(ability));
}

}  // namespace

bool BackendInfo::lists(std::string_view op) const {
  return std::ranges::find(operators, op) != operators.end();
}

void Backend::choose_config(const std::string& name, bool /*has_trials*/) {
  if (name != kFirstConfig && name != kFastestConfig)
    throw Unsupported("the backend has no autotuner, and so no such config");
}

std::function<void()> Backend::run_and_hold(const Call& call) {
  run(call);
  return {};
}

Stopwatch Backend::stopwatch(const std::vector<Call>& copies) {
  return stopwatch_of(copies.size(), [this, copies](std::size_t i) { run(copies[i]); });
}

// Which kind of store is faster depends on the size and on the machine.
Stopwatch Backend::ceiling(const std::vector<Call>& copies) {
  if (info().memory != kHostMemory) throw Unsupported("its device's memory cannot be timed");
  const auto with = [&](cpu::Stores stores) {
    return stopwatch_of(copies.size(), [=, traffic = traffic_of(copies.front())](std::size_t i) {
      cpu::stream(traffic, copies[i].memory.data(), stores);
    });
  };
  return [ways = std::array{with(cpu::Stores::cached), with(cpu::Stores::streamed)}](
             std::int64_t calls) {
    double least = std::numeric_limits<double>::infinity();
    for (const Stopwatch& way : ways) {
      way(1);
      least = std::min(least, way(calls));
    }
    return least;
  };
}

void check_abilities(const BackendInfo& backend, const Problem& problem, const Call& call) {
  if (problem.mesh) {
    if (!backend.takes.meshes) decline_for_lack_of("meshes");
    if (backend.launch != Launch::single && !call.rank) {
      throw Unsupported("the backend runs one process per rank, which takes worker processes");
    }
  }
  if (!backend.takes.extra_dtypes && call.has_extra_dtype()) decline_for_lack_of("extra dtypes");
  const auto is_broadcast = [](const auto& input) { return input && input->is_broadcast; };
  if (!backend.takes.broadcasts && std::ranges::any_of(problem.inputs, is_broadcast)) {
    decline_for_lack_of("broadcasts");
  }
  for (const Operands* operands : {&call.inputs, &call.outputs}) {
    for (const std::optional<Tensor>& tensor : *operands) {
      const auto missing =
          tensor ? missing_ability(backend.takes, tensor->geometry()) : std::nullopt;
      if (missing) decline_for_lack_of(*missing);
    }
  }
  if (!backend.takes.in_place && call.is_in_place()) decline_for_lack_of("in-place calls");
}

}  // namespace opsweep
