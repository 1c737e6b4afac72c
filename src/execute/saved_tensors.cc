#include "execute/saved_tensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "opsweep/error.h"
#include "tensor/npy.h"

namespace opsweep {
namespace {

template <class Declared>
std::string file_stem(const Call& call, const std::vector<Declared>& declared, std::size_t index) {
  const std::string& name = declared[index % declared.size()].name;
  if (!call.signature->has_mesh()) return name;
  return fmt::format("{}.rank{}", name, call.rank.value_or(index / declared.size()));
}

std::filesystem::path output_path(const std::filesystem::path& folder, const Call& call,
                                  std::size_t index, const char* ending = ".npy") {
  return folder / (file_stem(call, call.signature->outputs, index) + ending);
}

// Saved inputs are rounded to the case's types, and must not replace the files they came from.
void refuse_own_folder(const std::filesystem::path& folder, const Case& subject) {
  for (const std::optional<Operand>& input : subject.inputs) {
    if (!input || input->source.distribution != Distribution::file) continue;
    const std::filesystem::path path = input->source.path;
    const std::string stem = path.stem().stem();
    const Signature& signature = subject.op->signature();
    const bool is_saved_name = std::ranges::count(signature.inputs, stem, &Input::name) > 0 ||
                               std::ranges::count(signature.outputs, stem, &Output::name) > 0;
    std::error_code absent;
    if (is_saved_name && std::filesystem::equivalent(path, folder / path.filename(), absent)) {
      throw Error(fmt::format("saving to {} would overwrite the input {}; choose another folder",
                              folder.string(), path.string()));
    }
  }
}

}  // namespace

void save_inputs(const std::filesystem::path& folder, const Case& subject, const Call& call) {
  refuse_own_folder(folder, subject);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(fmt::format("cannot create {}: {}", folder.string(), error.message()));
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const std::optional<Tensor>& tensor = call.inputs[i];
    if (tensor) write_npy(folder / (file_stem(call, call.signature->inputs, i) + ".npy"), *tensor);
  }
  // An earlier case's result must not be taken for this one's, should the backend crash.
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    std::filesystem::remove(output_path(folder, call, i), error);
  }
}

void save_references(const std::filesystem::path& folder, const Operator& op, const Call& call,
                     const ChunkReader& ranks) {
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const std::optional<Tensor> values =
        call.outputs[i] ? op.reference(call, i, ranks) : std::nullopt;
    if (values) write_npy(output_path(folder, call, i, ".reference.npy"), *values);
  }
}

void save_outputs(const std::filesystem::path& folder, const Call& call) {
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i]) write_npy(output_path(folder, call, i), *call.outputs[i]);
  }
}

}  // namespace opsweep
