// Writing graphs and tensors as text, and running them.
#pragma once

#include <gmock/gmock.h>

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace rq {

void PrintTo(const Tensor& tensor,
             std::ostream* out);  // NOLINT(readability-identifier-naming): GoogleTest's name
void PrintTo(const Type& type, std::ostream* out);  // NOLINT(readability-identifier-naming)

namespace test {

/// Parses and verifies the text form.
Graph graph(std::string_view text);
/// `tensor("i8[3] = {1, 2, 3}")`.
Tensor tensor(std::string_view text);

/// The operators' definitions applied to inputs in the form that `tensor` takes.
std::vector<Tensor> run(std::string_view graph_text, const std::vector<std::string>& inputs = {});
/// The stored values.
std::vector<double> numbers(const Tensor& tensor);
/// The name of each node's operator, in order.
std::vector<std::string> op_names(const Graph& graph);

/// Integers cover their type's range, with both ends over-represented; floats lie in [-4, 4).
Tensor random_tensor(const Type& type, uint64_t seed);
std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed);

/// The message of the `Error` that `body` throws, or "no error".
std::string error_of(FunctionRef<void()> body);

}  // namespace test
}  // namespace rq
