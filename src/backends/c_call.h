#pragma once

#include <deque>
#include <vector>

#include "ops/call.h"
#include "opsweep/backend.h"

/// Calls in the form of the C interface, and back.
namespace opsweep {

/// Owns the C structures of a call, which must outlive it.
class CCall {
 public:
  /// `device` is where the tensors' buffers lie.
  explicit CCall(const Call& call, DLDevice device = {kDLCPU, 0});
  CCall(const CCall&) = delete;
  CCall& operator=(const CCall&) = delete;

  [[nodiscard]] const OpsweepCall* get() const { return &call_; }

 private:
  struct Operand {
    Shape shape;
    Strides strides;
    DLTensor dl;
    OpsweepPlacement placement;
    std::vector<OpsweepBuffer> buffers;
    std::vector<const OpsweepBuffer*> buffer_pointers;
    OpsweepTensor tensor;
  };

  const OpsweepTensor* add(const std::string& name, const std::optional<Tensor>& tensor);
  const OpsweepMesh* add_mesh(const Call& call);

  DLDevice device_;
  std::deque<Operand> operands_;
  std::deque<OpsweepAttribute> attributes_;
  std::vector<const OpsweepTensor*> inputs_;
  std::vector<const OpsweepTensor*> outputs_;
  std::vector<const OpsweepAttribute*> attribute_pointers_;
  std::deque<std::vector<std::int64_t>> lists_;
  std::deque<std::string> texts_;
  OpsweepMesh mesh_{};
  OpsweepCall call_{};
};

/// Views the same memory. Throws Error for an operator that is not built in.
Call call_from_c(const OpsweepCall& call);

}  // namespace opsweep
