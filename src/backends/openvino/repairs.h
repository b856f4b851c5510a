// The repairs that only OpenVINO needs.
#pragma once

#include "plan/target.h"

namespace rq::openvino {

Repair unroll_wrapped_padding();

}  // namespace rq::openvino
