// Writing a legal graph into a document: an operator for each node, and a tensor for each value.
#pragma once

#include "formats/model_file.h"
#include "formats/tflite/writer/builtins.h"

namespace rq::tflite {

/// Appends the nodes to the main subgraph. `ports` are the tensors that stand for the graph's inputs and
/// then for its outputs. Each output must be a different result of a node.
void append_graph(Document& document, const Graph& graph, std::span<const int32_t> ports);

/// One subgraph and a default signature, with the names, order and types of the graph's inputs and outputs.
Document document_from(const Graph& graph);

/// The reader is the one place that knows the arithmetic of TFLite's kernels, so this is how to learn what a
/// document computes.
ModelFile read_back(const Document& document);

}  // namespace rq::tflite
