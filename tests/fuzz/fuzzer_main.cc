// usage: fuzzer --target=NAME [libFuzzer's flags] CORPUS...
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "fuzz/fuzz_targets.h"

namespace {

const rq::fuzz::FuzzTarget* target = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's interface

/// libFuzzer leaves alone the flags that start with two dashes.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) try {
  constexpr std::string_view flag = "--target=";
  std::string_view name;
  for (const std::string_view argument : std::span(*arguments, *count)) {
    if (argument.starts_with(flag)) name = argument.substr(flag.size());
  }
  target = &rq::fuzz::fuzz_target(name);
  rq::fuzz::prepare_trials(rq::fuzz::Scale::quick);
  return 0;
} catch (const rq::Error& error) {
  std::fprintf(stderr, "fuzzer: %s\n", error.what());
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  // Damage to a file that is already unreadable seldom gets further, so few of those join the corpus.
  constexpr int keep_out_of_corpus = -1;
  const bool is_unread = target->try_file(file) == rq::fuzz::Outcome::unread;
  return is_unread && rq::fuzz::hash_of(file) % 31 != 0 ? keep_out_of_corpus : 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static std::string donor;
  const std::string file(data, data + size);
  rq::fuzz::Dice dice(seed);
  const std::string mutant = target->mutated(file, donor, dice).substr(0, most);
  if (dice.one_in(4)) donor = file;
  std::copy(mutant.begin(), mutant.end(), data);
  return mutant.size();
}

// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
