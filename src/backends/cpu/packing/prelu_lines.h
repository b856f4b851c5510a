// A shortcut for a rectifier on bytes with constant slopes: one float multiplication and addition in place of
// two requantizations. It is tried on every byte of every channel when the model loads.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "ops/nn/quantized_prelu.h"

namespace rq::cpu {

class PackedPreluLines {
 public:
  /// Null if no lines give the bytes of `exact`, the loop for these parameters. `slopes` has one for each
  /// channel.
  static std::shared_ptr<const PackedPreluLines> find(const kernels::Kernels& kernels,
                                                      const ops::QuantizedPrelu& op,
                                                      const kernels::BytePrelu& exact,
                                                      std::span<const uint8_t> slopes);

  /// Computes elements [begin, end) of a channels-last tensor.
  void run(const kernels::Kernels& kernels, const uint8_t* in, uint8_t* out, int64_t begin,
           int64_t end) const;

 private:
  kernels::PreluLines lines_;
  /// The channels are repeated up to this length, so that a call is worth starting.
  int64_t period_ = 0;
  std::vector<float> slopes_;
  std::vector<float> offsets_;
};

}  // namespace rq::cpu
