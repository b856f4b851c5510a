// The repairs that only OpenVINO needs. All are exact.
#pragma once

#include "plan/target.h"

namespace rq::openvino {

Repair crop_by_slicing();
Repair unroll_wrapped_padding();
Repair join_computed_border();

}  // namespace rq::openvino
