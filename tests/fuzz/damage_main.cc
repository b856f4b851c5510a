// Tries a seeded series of damaged files, or given ones. It also prints models as seeds for the text form.
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <vector>

#include "base/files.h"
#include "fuzz/fuzz_targets.h"
#include "ir/fields.h"
#include "ir/text_form.h"
#include "runtime/normalized_model.h"

namespace rq::fuzz {
namespace {

constexpr std::string_view usage =
    "usage: damage quick|real TARGET COUNT FILE...   try COUNT damaged copies of these files\n"
    "       damage none MODEL...                     try each as it is, with every tool\n"
    "       damage print FOLDER MODEL...             write each model's normalized graph there as text";

/// The process ends with SIGPROF unless this is called again within a minute of processor time.
void restart_watchdog() {
  const itimerval timer{.it_interval = {}, .it_value = {.tv_sec = 60, .tv_usec = 0}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

/// Each file's index, repeated more often the smaller the file is. A small one is quicker to try, and has as
/// much structure to damage.
std::vector<size_t> lots_for(const std::vector<std::string>& files) {
  std::vector<size_t> lots;
  for (size_t index = 0; index < files.size(); ++index) {
    const double share = 2000 / std::sqrt(static_cast<double>(std::max<size_t>(files[index].size(), 2500)));
    lots.insert(lots.end(), 1 + static_cast<size_t>(share), index);
  }
  return lots;
}

void try_damaged_copies(const FuzzTarget& target, int64_t count, std::span<const std::string> paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) files.emplace_back(read_file(path).text());
  const std::vector<size_t> lots = lots_for(files);
  const std::string latest = scratch_folder() + "/latest";
  std::fprintf(stderr, "If this stops, the copy that it was trying is %s\n", latest.c_str());

  std::array<int64_t, 4> outcomes{};
  for (int64_t seed = 0; seed < count; ++seed) {
    restart_watchdog();
    Dice dice(static_cast<uint64_t>(seed));
    const std::string& original = files[dice.pick(lots)];
    const std::string& donor = files[dice.pick(lots)];
    std::string copy = original;
    while (copy == original) copy = target.mutated(original, donor, dice);
    write_file(latest, copy);
    ++outcomes[static_cast<size_t>(target.try_file(copy))];
  }
  std::puts(rq::format("{}: {} copies, {} refused by the reader, {} refused later, {} only compiled, {} ran",
                       target.name, count, outcomes[0], outcomes[1], outcomes[2], outcomes[3])
                .c_str());
}

void try_unchanged(std::span<const std::string> paths) {
  prepare_trials(Scale::quick);
  for (const std::string& path : paths) {
    restart_watchdog();
    std::fprintf(stderr, "%s\n", path.c_str());
    if (try_model_with_every_tool(read_file(path).text()) == Outcome::ran) std::puts("ran");
  }
}

void print_graphs(const std::string& folder, std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    const std::string name = path.substr(path.rfind('/') + 1);
    refusal_of([&] {
      write_file(rq::format("{}/{}", folder, name),
                 print_graph(read_normalized(path).graph, {.origins = false}));
    });
  }
}

void run_command(std::span<const std::string> words) {
  if (words.size() > 2 && words[0] == "print") {
    print_graphs(words[1], words.subspan(2));
    return;
  }
  if (words.size() > 1 && words[0] == "none") {
    try_unchanged(words.subspan(1));
    return;
  }
  require(words.size() > 3 && (words[0] == "quick" || words[0] == "real"), "{}", usage);
  int64_t count = 0;
  parse_word(words[2], count);
  prepare_trials(words[0] == "quick" ? Scale::quick : Scale::real);
  try_damaged_copies(fuzz_target(words[1]), count, words.subspan(3));
}

}  // namespace
}  // namespace rq::fuzz

int main(int count, char** arguments) try {
  rq::fuzz::run_command(std::vector<std::string>(arguments + 1, arguments + count));
  return 0;
} catch (const rq::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
