#include "text/parser.h"

#include <cctype>
#include <unordered_map>
#include <utility>

#include "ir/type_inference.h"
#include "text/lexer.h"

namespace rq {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view text, std::span<const Op> catalogue = {})
      : lexer_(text), catalogue_(catalogue) {}

  Graph graph() {
    in_context([&] { return rq::format("line {}", lexer_.line()); }, [&] { statements(); });
    graph_.prune_and_sort();
    return std::move(graph_);
  }

  Type type() {
    Type result{.dtype = parse_enum<DType>(lexer_.take("an element type"))};
    if (lexer_.accept('<')) result.quantization = quantization();
    if (lexer_.accept('[')) result.shape = shape();
    return validated(std::move(result));
  }

  Tensor tensor() {
    const Type declared = type();
    require(declared.is_static(), "expected a constant with a fully known type, found {}", declared);
    lexer_.expect('=');
    lexer_.expect('{');
    const std::vector<std::string> words = word_list('}');
    require(words.size() == 1 || std::ssize(words) == declared.element_count(),
            "expected {} for {}, found {}", counted(declared.element_count(), "value"), declared,
            words.size());
    return Tensor::make(declared, [&](const View& view) {
      for (int64_t i = 0; i < view.size(); ++i) set_element(view, i, words[words.size() == 1 ? 0 : i]);
    });
  }

  template <class T>
  T whole(T (Parser::*part)()) {
    T result = (this->*part)();
    if (!lexer_.at_end()) lexer_.fail_expecting("nothing more");
    return result;
  }

 private:
  template <class T>
  static T convert(std::string_view word) {
    T value{};
    parse_word(word, value);
    return value;
  }

  template <class T>
  T number() {
    return convert<T>(lexer_.take("a number"));
  }

  /// Items separated by commas, up to and including `close`.
  template <class Item>
  void list(char close, const Item& item) {
    if (lexer_.accept(close)) return;
    item();
    while (lexer_.accept(',')) {
      lexer_.accept('\n');
      item();
    }
    lexer_.expect(close);
  }

  std::vector<std::string> word_list(char close) {
    std::vector<std::string> words;
    list(close, [&] { words.push_back(lexer_.take("a value")); });
    return words;
  }

  template <class T>
  T setting(std::string_view name) {
    if (!lexer_.accept_word(name)) return 0;
    lexer_.expect('=');
    return number<T>();
  }

  Quantization quantization() {
    const auto axis = setting<int32_t>("axis");
    const auto block = setting<int64_t>("block");
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    while (!lexer_.accept('>')) {
      scales.push_back(number<float>());
      zero_points.push_back(lexer_.accept(':') ? number<int32_t>() : 0);
    }
    if (block != 0) return Quantization::blocked(std::move(scales), std::move(zero_points), axis, block);
    return Quantization::per_axis(std::move(scales), std::move(zero_points), axis);
  }

  Dim dim() {
    if (lexer_.accept_word("?")) return {};
    const bool is_string = lexer_.at_string();
    std::string word = lexer_.take("a dimension");
    if (is_string || std::isalpha(static_cast<unsigned char>(word[0])) != 0)
      return Dim::named(std::move(word));
    return convert<int64_t>(word);
  }

  Shape shape() {
    if (lexer_.accept_word("...")) {
      lexer_.expect(']');
      return {};
    }
    std::vector<Dim> dims;
    list(']', [&] { dims.push_back(dim()); });
    return dims;
  }

  static void set_element(const View& view, int64_t index, std::string_view word) {
    if (view.dtype() == DType::f32) {
      view.set_number(index, convert<float>(word));
    } else if (is_float(view.dtype())) {
      view.set_number(index, convert<double>(word));
    } else if (view.dtype() == DType::u64) {
      view.as<uint64_t>()[index] = convert<uint64_t>(word);
    } else {
      const int64_t value =
          view.dtype() == DType::boolean ? int64_t{convert<bool>(word)} : convert<int64_t>(word);
      require(range_of(view.dtype()).contains(value), "expected a value that {} can hold, found {}",
              view.dtype(), value);
      view.set_integer(index, value);
    }
  }

  std::string value_name() {
    lexer_.expect('%');
    return lexer_.take("a name");
  }

  ValueId reference() {
    const std::string name = value_name();
    const auto found = values_.find(name);
    if (found == values_.end()) fail("expected a value defined above, found {}", quote(name));
    return found->second;
  }

  void define(const std::string& name, ValueId id) {
    if (!values_.emplace(name, id).second) fail("{} is defined twice", quote(name));
    graph_.set_name(id, name);
  }

  std::string port_name(const std::string& otherwise) {
    return lexer_.accept_word("as") ? lexer_.take("a name") : otherwise;
  }

  /// Up to the end of the text, or of the body that is being read.
  void statements() {
    while (!lexer_.at_end() && (depth_ == 0 || !lexer_.at('}'))) {
      if (lexer_.accept('\n')) continue;
      statement();
      if (!lexer_.at_line_end()) lexer_.fail_expecting("the end of the line");
    }
  }

  /// After its opening brace. A body sees no value from outside.
  Graph body() {
    limits::check(Limit::nesting, ++depth_, "a nested body");
    Graph outer_graph = std::exchange(graph_, {});
    auto outer_values = std::exchange(values_, {});
    statements();
    lexer_.expect('}');
    --depth_;
    graph_.prune_and_sort();
    values_ = std::move(outer_values);
    return std::exchange(graph_, std::move(outer_graph));
  }

  void statement() {
    if (lexer_.accept_word("input")) {
      const std::string name = value_name();
      lexer_.expect(':');
      Type declared = type();
      define(name, graph_.add_input(port_name(name), std::move(declared)));
    } else if (lexer_.accept_word("const")) {
      const std::string name = value_name();
      lexer_.expect(':');
      define(name, graph_.add_constant(tensor()));
    } else if (lexer_.accept_word("output")) {
      do {
        const ValueId id = reference();
        graph_.add_output(port_name(graph_[id].name), id);
      } while (lexer_.accept(','));
    } else {
      node();
    }
  }

  Op operator_named(const std::string& name) const {
    const auto found =
        std::find_if(catalogue_.begin(), catalogue_.end(), [&](const Op& op) { return op.name() == name; });
    if (found == catalogue_.end()) fail("expected an operator, found {}", quote(name));
    return *found;
  }

  void attributes(Node& node) {
    Attributes set;
    while (!lexer_.at_line_end() && !lexer_.at('{')) {
      if (lexer_.accept_word("from")) {
        do {
          node.origins.push_back({lexer_.take("a node's name"), lexer_.take("its operator")});
        } while (lexer_.accept(','));
        break;
      }
      std::string name = lexer_.take("an attribute");
      lexer_.expect('=');
      if (lexer_.at('%')) {
        node.attribute_inputs.push_back({std::move(name), reference()});
      } else if (lexer_.accept('[')) {
        set.push_back({std::move(name), word_list(']'), true});
      } else {
        set.push_back({std::move(name), {lexer_.take("a value")}});
      }
    }
    node.op = node.op.with(set);
  }

  void node() {
    std::vector<std::string> names;
    std::vector<Type> declared;
    do {
      names.push_back(value_name());
      declared.push_back(lexer_.accept(':') ? type() : Type{});
    } while (lexer_.accept(','));
    lexer_.expect('=');
    Node parsed{.op = operator_named(lexer_.take("an operator"))};
    lexer_.expect('(');
    list(')', [&] { parsed.operands.push_back(lexer_.accept_word("_") ? ValueId::none : reference()); });
    attributes(parsed);
    if (parsed.op.kind() == Kind::control) {
      std::vector<Graph> regions;
      while (lexer_.accept('{')) regions.push_back(body());
      parsed.op = parsed.op.with_regions(std::move(regions));
    } else if (lexer_.accept('{')) {
      parsed.op = parsed.op.with_body(body());
    }
    const NodeId id = graph_.add_node(std::move(parsed), declared);
    for (size_t i = 0; i < names.size(); ++i) define(names[i], graph_[id].results[i]);
    infer_node(graph_, id);
  }

  Lexer lexer_;
  std::span<const Op> catalogue_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> values_;
  int depth_ = 0;
};

}  // namespace

Graph parse_graph(std::string_view text, std::span<const Op> catalogue) {
  return Parser(text, catalogue).graph();
}
Type parse_type(std::string_view text) { return Parser(text).whole(&Parser::type); }
Tensor parse_tensor(std::string_view text) { return Parser(text).whole(&Parser::tensor); }

}  // namespace rq
