// Trying one file, as far into requant as it gets. A trial returns if the file ran or was refused with a
// clear message. Anything else ends the process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/function_ref.h"

namespace rq::fuzz {

enum class Outcome : uint8_t {
  unread,   ///< The reader refused it.
  refused,  ///< A later stage did.
  planned,  ///< It compiled, but a run would take too long.
  ran,
};

enum class Scale : uint8_t {
  /// Tensors are small, and a graph with much work is compiled but not run, so that a trial takes
  /// milliseconds.
  quick,
  /// Real models fit, and whatever compiles is run.
  real,
};

/// Sets the limits. To be called once, before the first trial.
void prepare_trials(Scale scale);

/// Reads, normalizes and compiles a model, runs it on `cpu`, and if it is small demands the same bytes from
/// the operators' definitions. Some also go on to the tools; the file's hash decides.
Outcome try_model(std::string_view file);
/// The same, with `compress` as the likeliest tool.
Outcome try_compressed_model(std::string_view file);
/// The same, for a file that is to go through all the tools.
Outcome try_model_with_every_tool(std::string_view file);
/// The same for the text form, which must also survive being printed and parsed again.
Outcome try_graph_text(std::string_view text);
/// Reads the bytes as each kind of data file, and fits what they hold to a few inputs.
Outcome try_data(std::string_view file);

/// A folder that lasts until the process exits normally.
const std::string& scratch_folder();

// What the trials share.

bool is_quick();

[[noreturn]] void report_finding(const std::string& what);

/// The message of the `Error` that `body` throws; empty if it throws none. A message that is empty, or that
/// could steer a terminal, is a finding, and so is any other exception.
std::string refusal_of(FunctionRef<void()> body);

/// A copy with nothing allocated behind it, so that AddressSanitizer sees a read of one byte too many.
Bytes exact_copy(std::string_view bytes);

/// The same under every library, unlike std::hash.
uint64_t hash_of(std::string_view bytes);

}  // namespace rq::fuzz
