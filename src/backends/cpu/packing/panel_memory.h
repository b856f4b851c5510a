#pragma once

#include <memory>
#include <vector>

#include "base/bytes.h"

namespace rq::cpu {

/// Hands out room for panels from blocks that successive layers share. A large model's blocks are whole huge
/// pages, since touching small ones for the first time would take a third of its load time.
class PanelMemory {
 public:
  using Blocks = std::vector<std::shared_ptr<Buffer>>;

  /// `expected_bytes` is a guess at all that will be taken.
  explicit PanelMemory(int64_t expected_bytes) : expected_bytes_(expected_bytes) {}

  /// The room lasts as long as `owners` does.
  int8_t* take(int64_t bytes, Blocks& owners);

 private:
  int64_t expected_bytes_;
  std::shared_ptr<Buffer> block_;
  int64_t used_ = 0;
};

}  // namespace rq::cpu
