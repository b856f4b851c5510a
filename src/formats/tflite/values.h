// Which value of the graph stands for each tensor of the file.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "formats/tflite/given_values.h"
#include "formats/tflite/variables.h"
#include "formats/unsupported.h"

namespace rq::tflite {

/// The graph has no complex numbers, so a complex tensor is a pair of float values.
enum class Part : uint8_t { real, imaginary };

/// What the subgraphs that are read into one graph share.
struct Reading {
  File& file;
  Graph graph{};
  Variables variables{file, graph};
  UnsupportedNodes unsupported{};
  GivenValues given{};
  /// The subgraphs that have given the resources their initial values.
  std::set<int32_t> initializers{};
  /// The graph is such a subgraph, and is run at load.
  bool is_initializer = false;
};

/// What passes from one subgraph to another: a value, or else the handle of a resource.
struct Argument {
  ValueId value = ValueId::none;
  Variable* resource = nullptr;
};

/// For one call of the file's main subgraph.
class TensorValues {
 public:
  explicit TensorValues(Reading& reading, bool is_resized = false);

  Reading& reading() const { return reading_; }
  File& file() const { return file_; }
  Graph& graph() const { return graph_; }
  Variables& variables() { return variables_; }

  void define_handle(int32_t tensor, Variable& resource) { slot(tensor).resource = &resource; }
  /// Null if the tensor is no handle.
  Variable* resource(int32_t tensor) { return slot(tensor).resource; }
  Argument argument(int32_t tensor);

  /// A constant joins the graph when it is first read. Fails on a tensor that has no value yet.
  ValueId read(int32_t tensor);
  /// Fails on a tensor that has a value already, unless it is a variable.
  void define(int32_t tensor, ValueId value);
  /// A `shape` of known rank takes the place of the stored one.
  void define_input(int32_t tensor, const Shape& shape = {});
  /// Whether an input has another shape than the file stores.
  bool is_resized() const { return is_resized_; }
  ValueId read(int32_t tensor, Part part) const;
  void define(int32_t tensor, Part part, ValueId value);
  /// For the result of an operator that we lack: lets reading go on, to find the others that we lack.
  void define_unknown(int32_t tensor);

 private:
  /// Of the complex tensors.
  std::map<std::pair<int32_t, Part>, ValueId> parts_;

  struct Slot {
    ValueId value = ValueId::none;
    bool is_unknown = false;
    Variable* resource = nullptr;
  };
  Slot& slot(int32_t tensor);

  Reading& reading_;
  File& file_;
  Graph& graph_;
  Variables& variables_;
  std::vector<Slot> slots_;
  bool is_resized_;
};

}  // namespace rq::tflite
