#include "formats/tflite/writer/document/memory_plan.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"

namespace rq::tflite {
namespace {

constexpr std::string_view memory_plan_name = "OfflineMemoryAllocation";

bool is_memory_plan(const Document::Metadata& entry) { return entry.name == memory_plan_name; }

}  // namespace

void update_memory_plan(Document& document, const TensorMoves& moves) {
  // A version, an unused word and the number of tensors come first. The subgraphs follow one another.
  constexpr size_t header = 3;
  constexpr size_t count_word = 2;
  constexpr int32_t unplanned = -1;

  const auto entry = std::find_if(document.metadata.begin(), document.metadata.end(), is_memory_plan);
  if (entry == document.metadata.end()) return;
  const auto plans = std::count_if(entry, document.metadata.end(), is_memory_plan);
  require(plans == 1, "{}: expected one plan, found {}", memory_plan_name, plans);

  size_t count = 0;
  for (const std::vector<int32_t>& subgraph : moves) count += subgraph.size();
  const Bytes& stored = document.buffers[entry->buffer];
  std::vector<int32_t> before(header + count);
  const size_t size = before.size() * sizeof(int32_t);
  if (stored.size() >= size) std::memcpy(before.data(), stored.data(), size);
  require(stored.size() >= size && std::cmp_equal(before[count_word], count),
          "{}: expected an offset for each of {}", memory_plan_name, counted(count, "tensor"));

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
  after[count_word] = narrow<int32_t>(after.size() - header);
  entry->buffer = document.add_buffer(Bytes::copy_of(after.data(), after.size() * sizeof(int32_t)));
}

bool drop_memory_plan(Document& document) {
  if (std::erase_if(document.metadata, is_memory_plan) == 0) return false;
  document.clear_unused_buffers();
  return true;
}

}  // namespace rq::tflite
