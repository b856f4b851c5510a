// IF and WHILE. A variable that a subgraph writes becomes a further result of the branch or the loop.
#include "ops/control/control_flow.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "formats/tflite/calls.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "formats/tflite/tensor_lists.h"
#include "ops/control/building.h"
#include "ops/tensor/concat.h"

namespace rq::tflite {
namespace {

/// An initializer runs while the file is read, where nothing could bound its work.
void refuse_in_initializer(const Translation& node) {
  if (node.values().reading().is_initializer) unsupported("in the subgraph of a CALL_ONCE");
}

/// The same stored values, in the encoding of `like`.
ValueId encoded_like(Translation& node, ValueId value, ValueId like) {
  return node.reinterpret(value, node.type(like).quantization);
}

struct Branch {
  Arguments results;
  Variables::Writes writes;

  ValueId value_of(const Variable* variable, ValueId before) const {
    const auto write = std::ranges::find(writes, variable, &Variables::Writes::value_type::first);
    return write != writes.end() ? write->second : before;
  }
};

class IfReader {
 public:
  explicit IfReader(Translation& node) : node_(node), variables_(node.variables()) {}

  void translate() {
    const auto& options = node_.options<schema::IfOptions>();
    node_.dtype_among({DType::boolean});
    const ValueId condition = node_.input(0);
    const Arguments arguments = arguments_of(node_, 1);
    const Branch first = draft(options.then(), arguments);
    const Branch second = draft(options.otherwise(), arguments);
    require(first.results.size() == second.results.size(),
            "expected branches with as many outputs, found {} and {}", first.results.size(),
            second.results.size());
    Arguments results = first.results;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].resource != second.results[i].resource)
        unsupported("a resource that the branch decides");
      if (results[i].resource != nullptr) continue;
      add_result(results[i].value, encoded_like(node_, second.results[i].value, results[i].value),
                 results[i].value);
    }
    add_written_variables(first, second);
    if (!places_.empty()) add_node(condition);
    define_results(node_, results);
  }

 private:
  Branch draft(int32_t subgraph, const Arguments& arguments) {
    const Variables::Snapshot before = variables_.snapshot();
    drafts_.emplace_back(node_.values().graph(), std::vector<Type>());
    Arguments results = read_call(node_, {subgraph}, arguments);
    return {std::move(results), variables_.roll_back(before)};
  }

  void add_result(ValueId first, ValueId second, ValueId& place) {
    drafts_[0].outputs.push_back(first);
    drafts_[1].outputs.push_back(second);
    places_.push_back(&place);
  }

  void add_written_variables(const Branch& first, const Branch& second) {
    // Each is looked up in the writes of both.
    node_.charge(std::ssize(first.writes) * std::ssize(first.writes) +
                 std::ssize(second.writes) * std::ssize(second.writes));
    for (const Branch* branch : {&first, &second}) {
      for (const auto& [variable, written] : branch->writes) {
        if (branch == &second && first.value_of(variable, ValueId::none) != ValueId::none) continue;
        const ValueId before = variables_.value_before(*variable, written);
        const Quantization held = node_.type(before).quantization;
        const ValueId if_true = requantized(node_, first.value_of(variable, before), held);
        add_result(if_true, requantized(node_, second.value_of(variable, before), held), variable->value);
      }
    }
  }

  void add_node(ValueId condition) {
    auto [regions, operands] = close_regions(node_.values().graph(), drafts_);
    operands.insert(operands.begin(), condition);
    const std::vector<ValueId> made =
        node_.builder().add_multi(Op(ops::If{}).with_regions(std::move(regions)), std::move(operands),
                                  std::vector<Type>(places_.size()));
    for (size_t i = 0; i < made.size(); ++i) *places_[i] = made[i];
  }

  Translation& node_;
  Variables& variables_;
  std::vector<DraftRegion> drafts_;
  /// Where each of the node's results goes.
  std::vector<ValueId*> places_;
};

/// The condition is read once before the loop, and again at the end of the body.
class WhileReader {
 public:
  explicit WhileReader(Translation& node)
      : node_(node),
        options_(node.options<schema::WhileOptions>()),
        variables_(node.variables()),
        arguments_(arguments_of(node)) {}

  void translate() {
    const ValueId starts = condition_for(arguments_);
    choose_carried_arguments();
    std::optional<DraftRegion> body;
    while (!body) body = settled_body();
    std::vector<ValueId> operands = {node_.add_constant(Tensor::scalar(int64_t{INT64_MAX})), starts};
    for (const Carried& each : carried_) operands.push_back(*each.place);
    // A loop that gives nothing could only take time.
    if (body->outputs.size() > 1) {
      const std::vector<ValueId> made =
          ops::add_loop(node_.builder(), operands, close_regions(node_.values().graph(), {&*body, 1}));
      auto next = made.begin();
      for (const Carried& each : carried_) *each.place = *next++;
      for (const FilledList& list : lists_)
        arguments_[list.index].value = filled(arguments_[list.index].value, *next++);
    }
    define_results(node_, arguments_);
  }

 private:
  /// One of the loop's arguments, or a variable.
  struct Carried {
    /// Holds its first value, and in the end its last.
    ValueId* place;
    /// Holds in every iteration.
    Type type;
    std::optional<size_t> argument{};
  };

  ValueId condition_for(const Arguments& arguments) {
    const Arguments results = read_call(node_, {options_.condition()}, arguments);
    require(results.size() == 1 && results[0].resource == nullptr,
            "expected a condition with one output, found {}", results.size());
    return results[0].value;
  }

  /// What the body hands on as it is stays outside, so a constant among it remains one.
  void choose_carried_arguments() {
    File& file = node_.values().file();
    lists_ = find_filled_lists(node_, arguments_);
    const File::Visit visit(file, options_.body());
    const std::span<const int32_t> inputs = span_of(file.main().inputs());
    const std::span<const int32_t> outputs = span_of(file.main().outputs());
    require(inputs.size() == arguments_.size() && outputs.size() == arguments_.size(),
            "expected a body with {} and as many outputs, found {} and {}",
            counted(arguments_.size(), "input"), inputs.size(), outputs.size());
    wanted_.assign(outputs.begin(), outputs.end());
    for (const FilledList& list : lists_) wanted_[list.index] = list.row;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_list = wanted_[i] != outputs[i];
      if (arguments_[i].resource == nullptr && inputs[i] != outputs[i] && !is_list)
        carried_.push_back({&arguments_[i].value, node_.type(arguments_[i].value), i});
    }
  }

  /// Reads the body for what is carried so far. Nothing, if that shows a value to change its shape or a
  /// further variable to be written, which the next attempt then allows for.
  std::optional<DraftRegion> settled_body() {
    std::vector<Type> types = {{DType::i64, Shape::scalar()}};
    for (const Carried& each : carried_) types.push_back(each.type);
    node_.charge(1024 * std::ssize(types));
    const Variables::Snapshot before = variables_.snapshot();
    DraftRegion body(node_.values().graph(), types);
    read_body(body);
    bool is_settled = true;
    for (size_t i = 0; i < carried_.size(); ++i) {
      Shape& shape = carried_[i].type.shape;
      const Shape wider = in_common(shape, node_.type(body.outputs[1 + i]).shape);
      is_settled = std::exchange(shape, wider) == wider && is_settled;
    }
    for (const auto& [variable, written] : variables_.roll_back(before)) {
      if (!carried_variables_.insert(variable).second) continue;
      carried_.push_back({&variable->value, node_.type(variables_.value_before(*variable, written))});
      is_settled = false;
    }
    // Each attempt would list the same operators again.
    require(is_settled || node_.values().reading().unsupported.empty(), "the body cannot be read");
    return is_settled ? std::optional(std::move(body)) : std::nullopt;
  }

  void read_body(DraftRegion& body) {
    Arguments inputs = arguments_;
    for (size_t i = 0; i < carried_.size(); ++i)
      (carried_[i].argument ? inputs[*carried_[i].argument].value : *carried_[i].place) = body.inputs[1 + i];
    Arguments outputs = read_call(node_, {.subgraph = options_.body(), .wanted = wanted_}, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].resource != inputs[i].resource)
        unsupported("a resource that changes from one iteration to the next");
    }
    std::vector<ValueId> rows;
    rows.reserve(lists_.size());
    for (const FilledList& list : lists_)
      rows.push_back(
          flat_row(std::exchange(outputs[list.index], inputs[list.index]).value, inputs[list.index].value));
    body.outputs = {condition_for(outputs)};
    for (const Carried& each : carried_) {
      body.outputs.push_back(each.argument ? encoded_like(node_, outputs[*each.argument].value, *each.place)
                                           : requantized(node_, *each.place, each.type.quantization));
    }
    body.outputs.insert(body.outputs.end(), rows.begin(), rows.end());
  }

  /// Rows are joined as plain lists of elements, which needs no shape even if there are none.
  ValueId flat_row(ValueId row, ValueId list) {
    Shape expected = node_.type(list).shape;
    if (expected.rank() > 0) expected[0] = 1;
    const Shape& found = node_.type(row).shape;
    require(found.rank() > 0 && std::ranges::equal(found.dims(), expected.dims(), &Dim::may_equal),
            "expected each iteration to write a row of shape {}, found {}", expected, found);
    if (!found[0].known()) unsupported("a row of a list whose length is decided at run time");
    return reshaped(node_, encoded_like(node_, row, list), {-1});
  }

  /// `list`, with `rows` in the place of its first elements.
  ValueId filled(ValueId list, ValueId rows) {
    const ValueId rest =
        sliced(node_, reshaped(node_, list, {-1}), {0}, {size_of(node_, rows, 0)}, {INT64_MAX});
    return reshaped(node_, node_.add(ops::Concat{0}, {rows, rest}), sizes_of(node_, list));
  }

  Translation& node_;
  const schema::WhileOptions& options_;
  Variables& variables_;
  Arguments arguments_;
  std::vector<Carried> carried_;
  std::set<const Variable*> carried_variables_;
  std::vector<FilledList> lists_;
  /// The body's outputs, with each list's row in the place of the list.
  std::vector<int32_t> wanted_;
};

void read_if(Translation& node) {
  refuse_in_initializer(node);
  IfReader(node).translate();
}

void read_while(Translation& node) {
  refuse_in_initializer(node);
  WhileReader(node).translate();
}

}  // namespace

void register_control_flow(BuiltinTable& table) {
  table.insert({{schema::Builtin::IF, read_if}, {schema::Builtin::WHILE, read_while}});
}

}  // namespace rq::tflite
