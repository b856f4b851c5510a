#include <gmock/gmock.h>

#include <cstdlib>

#include "passes/pass.h"

int main(int argc, char** argv) {
  // Property tests repeat exactly, unless the caller asks for another seed.
  setenv("RC_PARAMS", "seed=1", /*overwrite=*/0);
  testing::InitGoogleMock(&argc, argv);
  rq::verify_after_each_pass();
  return RUN_ALL_TESTS();
}
