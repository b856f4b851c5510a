// A zip archive behind a flatbuffer, which is where a TFLite file keeps its label files.
#pragma once

#include <cstdint>
#include <string>

namespace rq::tflite {

/// An archive gives the places of its members from the start of the file, so they change when it moves.
/// Returns `trailer` as it must be at offset `start`. Bytes that are no zip archive stay as they are.
std::string trailer_placed_at(std::string trailer, uint64_t start);

}  // namespace rq::tflite
