// Damage that knows nothing of the format.
#include <algorithm>
#include <bit>
#include <cstring>

#include "fuzz/mutators/mutators.h"

namespace rq::fuzz {

void mutate_number(std::string& bytes, size_t width, Dice& dice) {
  if (bytes.size() < width) return;
  char* place = &bytes[dice.below(bytes.size() / width) * width];
  int64_t number = 0;
  std::memcpy(&number, place, width);
  if (width == sizeof(float) && dice.one_in(2)) {
    number = std::bit_cast<uint32_t>(dice.real_near(std::bit_cast<float>(static_cast<uint32_t>(number))));
  } else {
    number = dice.integer_near(number);
  }
  std::memcpy(place, &number, width);
}

std::string repeated_to(std::string_view bytes, size_t size) {
  std::string result(size, '\1');
  for (size_t i = 0; i < size && !bytes.empty(); ++i) result[i] = bytes[i % bytes.size()];
  return result;
}

std::string mutated_bytes(std::string file, const std::string& donor, Dice& dice) {
  if (file.empty()) return donor;
  // A large file is mostly weights or pixels, with its structure at one end or the other.
  constexpr size_t end_bytes = 4096;
  const size_t from_end = dice.below(std::min(file.size(), end_bytes));
  const size_t at = dice.one_of({from_end, file.size() - 1 - from_end, dice.below(file.size())});
  const size_t length = 1 + dice.below(16);
  switch (dice.below(10)) {
    case 0: return file.substr(0, at);
    case 1: return file.erase(at, length);
    case 2: return file.insert(at, donor, dice.below(donor.size()), length);
    case 3: return file.replace(at, length, donor, std::min(at, donor.size()), length);
    case 4:
    case 5: file[at] = static_cast<char>(file[at] ^ (1 << dice.below(8))); return file;
    default: break;
  }
  const size_t width = size_t{1} << dice.below(4);
  const size_t start = dice.one_in(4) ? at : at / width * width;
  std::string number = file.substr(start, width);
  mutate_number(number, width, dice);
  return file.replace(start, width, number);
}

}  // namespace rq::fuzz
