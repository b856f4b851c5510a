// The rewrites that bring a node within NNAPI's limits.
#pragma once

#include "plan/target.h"

namespace rq::nnapi {

// gemm_repairs.cc
Repair open_product_in_float();
Repair negate_weights();
Repair matmul_as_convolution();
Repair coarsen_weights();

// average_repairs.cc
Repair average_as_convolution();
Repair average_in_float();

// elementwise_repairs.cc
Repair requantize_as_add();
Repair fix_result_scale();
Repair reinterpret_as_convolution();
Repair line_as_convolution();
Repair table_as_prelu();

}  // namespace rq::nnapi
