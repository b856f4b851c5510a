#pragma once

namespace rq::float_math {

/// C's powf, special cases included, but with the same bytes everywhere. It works in double precision, so it
/// is within one ulp; an exponent of 2 gives exactly base * base.
float pow(float base, float exponent);

}  // namespace rq::float_math
