// The names of a classifier's classes.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"

namespace rq {

/// One name for each class, from a file with one on each line. Lines may start with indices, from 0 or 1, and
/// a class that those skip has an empty name. Fails unless the file is for exactly `classes` classes, since a
/// list that is off by one would name every class wrongly.
std::vector<std::string> read_labels(const Bytes& bytes, int64_t classes);

}  // namespace rq
