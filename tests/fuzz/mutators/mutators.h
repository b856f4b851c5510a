// Ways to damage a file. A flipped byte seldom gets past a parser, so most of these keep the container sound
// and change what it says. Each takes any bytes, and `donor` is another file to borrow from.
#pragma once

#include <string>
#include <string_view>

#include "fuzz/mutators/dice.h"

namespace rq::fuzz {

std::string mutated_bytes(std::string file, const std::string& donor, Dice& dice);
std::string mutated_onnx(const std::string& file, const std::string& donor, Dice& dice);
std::string mutated_tflite(const std::string& file, const std::string& donor, Dice& dice);
/// As `mutated_tflite`, but more often in the buffers, where the containers' own fields are.
std::string mutated_compressed(const std::string& file, const std::string& donor, Dice& dice);
std::string mutated_graph_text(const std::string& file, const std::string& donor, Dice& dice);
std::string mutated_data(const std::string& file, const std::string& donor, Dice& dice);

/// Changes one little-endian number of `width` bytes, at a multiple of that. Half of the time, one of 4 bytes
/// is taken for a float.
void mutate_number(std::string& bytes, size_t width, Dice& dice);

/// `bytes` cut or repeated to that size.
std::string repeated_to(std::string_view bytes, size_t size);

/// No mutator makes a tensor's data larger than this, unless it was.
inline constexpr size_t most_data_bytes = 16 << 10;

}  // namespace rq::fuzz
