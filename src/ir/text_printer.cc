#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "ir/text_form.h"

namespace rq {
namespace {

std::string as_string_token(std::string_view text) {
  std::string token = "\"";
  for (const char c : escape(text)) token += c == '"' ? std::string_view("\\x22") : std::string_view(&c, 1);
  return token + '"';
}

std::string as_token(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), is_word_character) ? std::string(text)
                                                                                   : as_string_token(text);
}

class Printer {
 public:
  Printer(const Graph& graph, const PrintOptions& options)
      : graph_(graph), options_(options), names_(graph.value_count()) {}

  std::string print() {
    for (const Port& input : graph_.inputs()) {
      text_ += rq::format("input {}{}\n", declaration(input.value), port_name(input));
    }
    for (const NodeId id : graph_.nodes()) print_node(graph_[id]);
    for (const Port& output : graph_.outputs()) {
      declare_if_constant(output.value);
      text_ += rq::format("output {}{}\n", reference(output.value), port_name(output));
    }
    return std::move(text_);
  }

 private:
  /// The file's name where it has one, made unique.
  const std::string& name(ValueId id) {
    std::string& chosen = names_[index_of(id)];
    if (!chosen.empty()) return chosen;
    const std::string& wanted = graph_[id].name;
    chosen = wanted;
    while (chosen.empty() || taken_.contains(chosen)) {
      chosen = wanted.empty() ? std::to_string(unnamed_++) : rq::format("{}.{}", wanted, ++taken_[wanted]);
    }
    taken_.emplace(chosen, 0);
    return chosen;
  }

  std::string reference(ValueId id) { return id == ValueId::none ? "_" : "%" + as_token(name(id)); }
  std::string declaration(ValueId id) { return reference(id) + ": " + type(graph_.type(id)); }
  std::string port_name(const Port& port) {
    return port.name == name(port.value) ? "" : " as " + as_string_token(port.name);
  }

  template <class Show>
  std::string list(int64_t count, std::string_view separator, const Show& show) const {
    if (static_cast<size_t>(count) > options_.longest_list) return "...";
    std::string text;
    for (int64_t i = 0; i < count; ++i) text.append(i == 0 ? "" : separator).append(show(i));
    return text;
  }

  std::string quantization(const Quantization& q) const {
    if (q.size() <= 1) return to_text(q);
    return rq::format(
        "<axis={} {}{}>", q.axis(), q.is_blocked() ? rq::format("block={} ", q.block()) : "",
        list(q.size(), " ", [&](int64_t i) { return rq::format("{}:{}", q.scale(i), q.zero_point(i)); }));
  }

  static std::string dim(const Dim& d) {
    if (d.name().empty()) return to_text(d);
    return std::isalpha(static_cast<unsigned char>(d.name()[0])) != 0 ? as_token(d.name())
                                                                      : as_string_token(d.name());
  }

  std::string type(const Type& t) const {
    return rq::format("{}{}[{}]", t.dtype, quantization(t.quantization),
                      t.shape.ranked() ? join(t.shape.dims(), ",", dim) : "...");
  }

  static std::string element_text(const ConstView& view, int64_t index) {
    if (view.dtype() == DType::f64) return rq::format("{}", view.number(index));
    if (is_float(view.dtype())) return rq::format("{}", static_cast<float>(view.number(index)));
    return view.integer_text(index);
  }

  void declare_if_constant(ValueId id) {
    const Constant& constant = graph_[id].constant;
    if (!constant || !names_[index_of(id)].empty()) return;
    text_ += rq::format("const {} = {{{}}}\n", declaration(id),
                        list(constant.type().element_count(), ", ",
                             [&](int64_t i) { return element_text(constant.view(), i); }));
  }

  std::string attribute(const Attribute& a) const {
    if (!a.is_list) return rq::format(" {}={}", a.name, as_token(a.words.front()));
    return rq::format(" {}=[{}]", a.name,
                      list(std::ssize(a.words), ", ", [&](int64_t i) { return as_token(a.words[i]); }));
  }

  void print_node(const Node& node) {
    for (const ValueId id : node.reads()) declare_if_constant(id);
    text_ += join(node.results, ", ", [&](ValueId id) { return declaration(id); });
    text_ += rq::format(" = {}({})", node.op.name(),
                        join(node.operands, ", ", [&](ValueId id) { return reference(id); }));
    for (const Attribute& set : node.op.set_attributes()) text_ += attribute(set);
    for (const AttributeInput& dynamic : node.attribute_inputs)
      text_ += rq::format(" {}={}", dynamic.name, reference(dynamic.value));
    if (options_.origins && !node.origins.empty()) {
      text_ += " from " + join(node.origins, ", ", [](const Origin& origin) {
                 return as_string_token(origin.name) + " " + as_token(origin.op);
               });
    }
    if (const Graph* body = node.op.body()) print_body(*body);
    for (const auto& region : node.op.regions()) print_body(*region);
    text_ += '\n';
  }

  void print_body(const Graph& body) {
    text_ += " {\n";
    bool at_line_start = true;
    for (const char c : print_graph(body, options_)) {
      if (at_line_start) text_ += "  ";
      text_ += c;
      at_line_start = c == '\n';
    }
    text_ += '}';
  }

  const Graph& graph_;
  PrintOptions options_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, int> taken_;  ///< With the last suffix given to a repeat.
  int unnamed_ = 0;
  std::string text_;
};

}  // namespace

std::string print_graph(const Graph& graph, const PrintOptions& options) {
  return Printer(graph, options).print();
}

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("_.+-?").find(c) != std::string_view::npos;
}

}  // namespace rq
