#pragma once

namespace rq::float_math {

/// C's powf, special cases included, but with the same bytes everywhere. It works in double precision, so it
/// is within one ulp. The exponents 2 and 3 give exactly base * base and base * base * base.
float pow(float base, float exponent);

}  // namespace rq::float_math
