// One function for each operator: it refuses what NNAPI cannot do, and writes what it can.
#pragma once

#include "backends/nnapi/writer.h"

namespace rq::nnapi {

using Translator = void (*)(Writer&);

/// Refuses an operator that has none.
Translator translator_for(const Node& node);

/// For an operator that NNAPI lacks. `what` is its name, or that of its function.
[[noreturn]] void refuse_operator(std::string_view what);

// products.cc
void write_conv(Writer& w);
void write_conv_transpose(Writer& w);
void write_matmul(Writer& w);

// reductions.cc
void write_average_pool(Writer& w);
void write_max_pool(Writer& w);
void write_reduce(Writer& w);
void write_softmax(Writer& w);
void write_fixed_point_softmax(Writer& w);
void write_table_softmax(Writer& w);

// resize.cc
void write_resize(Writer& w);

// elementwise.cc
void write_quantized_add(Writer& w);
void write_quantized_mul(Writer& w);
void write_quantized_prelu(Writer& w);
void write_binary(Writer& w);
void write_unary(Writer& w);
void write_lookup(Writer& w);
void write_clip(Writer& w);
void write_quantize(Writer& w);
void write_dequantize(Writer& w);
void write_requantize(Writer& w);

// movement.cc
void write_view(Writer& w);
void write_transpose(Writer& w);
void write_concat(Writer& w);
void write_pad(Writer& w);
void write_slice(Writer& w);
void write_split(Writer& w);
void write_gather(Writer& w);
void write_depth_to_space(Writer& w);
void write_space_to_depth(Writer& w);

}  // namespace rq::nnapi
