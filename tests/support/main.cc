#include <gmock/gmock.h>

#include "passes/pass.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  rq::verify_after_each_pass();
  return RUN_ALL_TESTS();
}
