// Small models for the tests of the public interface.
#pragma once

#include <requant/requant.hpp>
#include <vector>

namespace rq::test {

/// The demo's classifier: int8[1,31,31,1] to int8[1,10].
requant::Model digits_model(const requant::Options& options = {});
std::vector<int8_t> picture_of_seven();

/// y = x + x, for float32[batch,4].
requant::Model doubling_model();

/// y = not x, for bool[2].
requant::Model negating_model();

/// present = concat(past, x) and y = abs(present), all of float32[1,tokens].
requant::Model appending_model(const requant::Options& options);

/// Gives the sum of every int32[1] that it has been given since a reset.
requant::Model summing_model();

/// Has a variable of int32[1], and metadata. The signature "get" gives it as "value", and "swap" also puts
/// the input "next" in its place.
requant::Model two_signature_model(const requant::Options& options = {});

}  // namespace rq::test
