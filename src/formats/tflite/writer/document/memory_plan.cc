#include "formats/tflite/writer/document/memory_plan.h"

#include <cstring>

#include "base/checked.h"

namespace rq::tflite {

void update_offline_plan(Document& document, const TensorMoves& moves) {
  // A version, an unused word and the number of tensors come first. The subgraphs follow one another.
  constexpr size_t header = 3;
  constexpr int32_t unplanned = -1;
  size_t count = 0;
  for (const std::vector<int32_t>& subgraph : moves) count += subgraph.size();

  for (Document::Metadata& entry : document.metadata) {
    if (entry.name != "OfflineMemoryAllocation") continue;
    const Bytes& stored = document.buffers[entry.buffer];
    std::vector<int32_t> before(header + count);
    const size_t size = before.size() * sizeof(int32_t);
    if (stored.size() >= size) std::memcpy(before.data(), stored.data(), size);
    require(stored.size() >= size && std::cmp_equal(before[2], count),
            "OfflineMemoryAllocation: expected an offset for each of {}", counted(count, "tensor"));

    std::vector<int32_t> after(before.begin(), before.begin() + header);
    size_t next = header;
    for (size_t graph = 0; graph < moves.size(); ++graph) {
      const size_t first = after.size();
      after.resize(first + document.subgraphs[graph].tensors.size(), unplanned);
      for (const int32_t index : moves[graph]) {
        if (index >= 0) after[first + static_cast<size_t>(index)] = before[next];
        ++next;
      }
    }
    after[2] = narrow<int32_t>(after.size() - header);
    entry.buffer = document.add_buffer(Bytes::copy_of(after.data(), after.size() * sizeof(int32_t)));
  }
}

}  // namespace rq::tflite
