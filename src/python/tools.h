// The native halves of the functions in python/requant/_tools.py.
#pragma once

#include <nanobind/nanobind.h>

namespace rq::python {

void define_tools(nanobind::module_& module);

}  // namespace rq::python
