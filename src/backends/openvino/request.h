// One of OpenVINO's infer requests, working on the caller's memory.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/openvino/library.h"
#include "ir/graph.h"

namespace rq::openvino {

/// The types of a region's inputs and outputs.
struct Boundary {
  std::vector<Type> inputs;
  std::vector<Type> outputs;

  static Boundary of(const Graph& region);
};

/// What OpenVINO's counters say of the convolutions and matrix products in a compiled model.
struct ProductKernels {
  int64_t in_8_bits = 0;
  int64_t in_float = 0;

  int64_t count() const { return in_8_bits + in_float; }
};

/// Serves one thread at a time.
class Request {
 public:
  /// Fails unless each of the model's inputs and outputs has the size that the boundary gives it.
  Request(const Library& library, const c::CompiledModel& model, const Boundary& boundary);

  void run(std::span<const void* const> inputs, std::span<void* const> outputs);
  /// Needs no run. It counts nothing on a device that keeps counters only while it profiles.
  ProductKernels product_kernels() const;

 private:
  /// An input or an output, as OpenVINO describes it.
  struct Slot {
    c::ElementType element = 0;
    std::vector<int64_t> extents{};
    /// What the request holds from the last run. Usually the next has the same.
    const void* memory = nullptr;
  };
  using GetTensor = c::Status (*)(const c::InferRequest*, size_t, c::Tensor**);
  using SetTensor = c::Status (*)(c::InferRequest*, size_t, const c::Tensor*);

  std::vector<Slot> describe(GetTensor get, const std::vector<Type>& types) const;
  void point(SetTensor set, size_t index, Slot& slot, const void* memory);

  const Library& library_;
  Owned<c::InferRequest> request_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
};

}  // namespace rq::openvino
