#include "tools/own_inputs.h"

#include <filesystem>
#include <set>

#include "base/files.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/reader.h"
#include "formats/tflite/reader.h"
#include "tools/inputs/data_folder.h"

namespace rq {
namespace {

void add_locations(const onnx::GraphMessage& graph, std::set<std::string_view>& locations);

void add_locations(const std::vector<onnx::AttributeMessage>& attributes,
                   std::set<std::string_view>& locations) {
  for (const onnx::AttributeMessage& attribute : attributes) {
    locations.insert(onnx::parse_tensor_message(attribute.tensor, attribute.is_sparse).location);
    if (attribute.graph) add_locations(*attribute.graph, locations);
  }
}

void add_locations(const onnx::GraphMessage& graph, std::set<std::string_view>& locations) {
  for (const onnx::TensorMessage& tensor : graph.initializers) locations.insert(tensor.location);
  for (const onnx::NodeMessage& node : graph.nodes) add_locations(node.attributes, locations);
}

/// A location is relative to the model's folder, before or after links are followed.
std::vector<std::filesystem::path> external_data_of(const std::filesystem::path& model) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(model, ignored)) return {};
  const Bytes bytes = read_file(model.string());
  if (is_tflite(bytes) || !is_onnx(bytes)) return {};
  const onnx::ModelMessage message = onnx::parse_model_message(bytes.text());
  std::set<std::string_view> locations;
  if (message.graph) add_locations(*message.graph, locations);
  for (const onnx::FunctionMessage& function : message.functions) {
    add_locations(function.body, locations);
    add_locations(function.defaults, locations);
  }
  std::vector<std::filesystem::path> files;
  for (const std::string_view location : locations) {
    files.push_back(model.parent_path() / location);
    files.push_back(std::filesystem::canonical(model, ignored).parent_path() / location);
  }
  return files;
}

std::vector<std::filesystem::path> sample_files_of(const OwnInputs& inputs) {
  std::vector<std::filesystem::path> files;
  for (const std::string& argument : inputs.arguments) {
    files.emplace_back(argument);
    // Both a name and a path may hold '='.
    for (size_t at = argument.find('='); at != std::string::npos; at = argument.find('=', at + 1))
      files.emplace_back(argument.substr(at + 1));
  }
  if (inputs.data.empty()) return files;
  for (const std::string& file : data_files_at(inputs.data, [](const std::string&) {}))
    files.emplace_back(file);
  return files;
}

}  // namespace

void require_inputs_kept(std::span<const std::string> outputs, const OwnInputs& inputs) {
  std::error_code ignored;
  std::vector<std::string> replaced;
  std::copy_if(outputs.begin(), outputs.end(), std::back_inserter(replaced),
               [&](const std::string& path) { return std::filesystem::is_regular_file(path, ignored); });
  if (replaced.empty()) return;
  const auto keep = [&](std::string_view role, const std::vector<std::filesystem::path>& files) {
    for (const std::string& output : replaced) {
      for (const std::filesystem::path& file : files) {
        if (!std::filesystem::equivalent(output, file, ignored)) continue;
        fail("the output {} is {} {}, which would be lost; choose another output{}", quote(output), role,
             quote(file.string()),
             inputs.can_be_replaced ? ", or ask for this with --replace-input (replace_input=True in Python)"
                                    : "");
      }
    }
  };
  if (!inputs.output_equals_model) keep("the model", {inputs.model});
  keep("the model's external data",
       in_context([&] { return escape(inputs.model); }, [&] { return external_data_of(inputs.model); }));
  keep("the sample file", sample_files_of(inputs));
}

}  // namespace rq
