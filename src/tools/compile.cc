#include "tools/compile.h"

#include <array>

#include "base/files.h"
#include "plan/node_names.h"
#include "runtime/normalized_model.h"
#include "tools/own_inputs.h"
#include "tools/run/results.h"
#include "tools/text/json_output.h"

namespace rq {

Compilation compile(const std::string& path, const std::string& folder, const CompileOptions& options) {
  c::check_name(options.code.name);
  const ModelFile model = read_normalized(path, options.shapes, options.signature);
  const std::string stem = folder + (folder.ends_with('/') ? "" : "/") + options.code.name;
  Compilation compilation{stem + ".h", stem + ".c",
                          in_context([&] { return escape(path); },
                                     [&] {
                                       require_fixed_shapes(model.graph, "generated C");
                                       return c::generate(model, options.code);
                                     }),
                          coverage_of(model.graph).float_operators, model.warnings};
  for (const std::string& port : compilation.generated.float_ports)
    compilation.warnings.push_back(
        rq::format("{} stays a float, since it has no integer form with one scale", quote(port)));
  if (options.code.separate_weights) compilation.weights_path = stem + ".bin";
  require_inputs_kept(std::array{compilation.header_path, compilation.source_path, compilation.weights_path},
                      {.model = path, .can_be_replaced = false});
  create_folder(folder);
  FileSet files;
  if (options.code.separate_weights) files.add(compilation.weights_path, compilation.generated.weights);
  files.add(compilation.source_path, compilation.generated.source);
  files.add(compilation.header_path, compilation.generated.header);
  files.commit();
  return compilation;
}

std::string to_text(const Compilation& compilation, Style style) {
  const c::GeneratedCode& sizes = compilation.generated;
  Table table({{"Memory"}, {"Bytes", Table::Align::right}, {"Holds"}});
  table.add({"Arena", grouped(sizes.arena_bytes),
             sizes.state_bytes == 0 || sizes.has_separate_state
                 ? "inputs, outputs, activations and scratch"
                 : rq::format("inputs, outputs, activations, scratch and {} bytes of state",
                              grouped(sizes.state_bytes))});
  if (sizes.has_separate_state)
    table.add({"State", grouped(sizes.state_bytes), "what is kept from one run to the next"});
  table.add({"Stack", grouped(sizes.stack_bytes), "one layer's variables, at most"});
  table.add({"Flash", grouped(sizes.weight_bytes), "weights and all other constants, without the code"});
  std::string text = table.render(style) + "\n";
  if (sizes.peak)
    text += rq::format("The arena peaks at {} ({}).\n", quote_node_name(sizes.peak->name),
                       escape(sizes.peak->op));
  if (sizes.banded_layers > 0)
    text += rq::format("To fit, {} layers run in bands of rows.\n", sizes.banded_layers);
  if (!compilation.float_operators.empty()) text += to_text(compilation.float_operators, style) + "\n";
  const std::string weights = compilation.weights_path.empty() ? "" : escape(compilation.weights_path) + ", ";
  return text + rq::format("Wrote {}{} and {}.\n", weights, escape(compilation.header_path),
                           escape(compilation.source_path));
}

Json to_json(const Compilation& compilation) {
  const c::GeneratedCode& sizes = compilation.generated;
  return Json::object({
      {"header", compilation.header_path},
      {"source", compilation.source_path},
      {"weights", compilation.weights_path.empty() ? Json() : Json(compilation.weights_path)},
      {"arena_bytes", sizes.arena_bytes},
      {"arena_alignment", sizes.arena_alignment},
      {"state_bytes", sizes.state_bytes},
      {"stack_bytes", sizes.stack_bytes},
      {"weight_bytes", sizes.weight_bytes},
      {"peak", sizes.peak ? Json::object({{"node", sizes.peak->name}, {"op", sizes.peak->op}}) : Json()},
      {"banded_layers", sizes.banded_layers},
      {"float_operators",
       json_array(compilation.float_operators, [](const FloatOperator& node) { return to_json(node); })},
  });
}

}  // namespace rq
