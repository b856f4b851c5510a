// Changing the layout of convolutions and pools, and removing the transposes that this leaves.
#pragma once

#include "ir/graph.h"
#include "passes/layout/merging.h"

namespace rq {

struct LayoutPolicy {
  ops::Layout layout;
  /// For a back end: no byte of a result may change, and a tensor is held in either the model's order of axes
  /// or the new layout. A writer may choose any order, and may add the terms of a float sum in another one.
  bool keeps_bytes;
};

/// Gives each convolution and pool that layout, between transposes, and sinks those toward the outputs until
/// they cancel. It takes a normalized graph, and leaves alone the nodes with dynamic shapes. Inputs and
/// outputs keep their shapes.
void change_layout(Graph& graph, LayoutPolicy policy);

/// For a back end.
inline void to_channels_last(Graph& graph) { change_layout(graph, {ops::Layout::channels_last, true}); }

/// For writing ONNX. Transposes also vanish into weights, and rearranged weights are constants again.
void to_channels_first(Graph& graph);

/// The same for writing TFLite, on static shapes. Runs of moves merge where `can_copy` allows it, and float
/// bounds join the layer before them. With `keeps_integers`, weights that are dequantized stay so.
void arrange_for_tflite(Graph& graph, layout::CanCopy can_copy, bool keeps_integers);

}  // namespace rq
