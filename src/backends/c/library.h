// The kernels under kernels/, from which a generated file takes what it uses. kernels/generic.h has the
// rules.
#pragma once

#include <string>
#include <string_view>

namespace rq::c {

/// The definitions of the kernels' names that `code` mentions, and of all that those need, each before its
/// uses.
std::string kernels_for(std::string_view code);

}  // namespace rq::c
