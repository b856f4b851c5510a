// Inputs and outputs in the form that the C interface shows.
#pragma once

#include <requant/requant.h>

#include "runtime/model.h"

namespace rq::api {

requant_type public_type(DType dtype);
/// `DType::unknown` for a number that names no type.
DType dtype_of_public_type(int type);

class DescribedPorts {
 public:
  explicit DescribedPorts(const std::vector<PortInfo>& ports);
  DescribedPorts(const DescribedPorts&) = delete;
  DescribedPorts& operator=(const DescribedPorts&) = delete;

  size_t size() const { return entries_.size(); }
  /// Null past the end.
  const requant_tensor_info* at(size_t index) const {
    return index < size() ? &entries_[index].info : nullptr;
  }
  /// Does not allocate.
  void set_type(size_t index, const Type& type);

 private:
  /// `info` points into the other members.
  struct Entry {
    std::string name;
    std::string signature_name;
    Extents shape;
    Extents signature;
    Quantization quantization;
    requant_tensor_info info;
  };
  std::vector<Entry> entries_;
};

}  // namespace rq::api
