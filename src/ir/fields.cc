#include "ir/fields.h"

#include "base/numbers.h"

namespace rq {
namespace {

template <class T>
bool parse_all(std::string_view word, T& value) {
  const auto [stop, error] = read_number(word.data(), word.data() + word.size(), value);
  return error == std::errc() && stop == word.data() + word.size();
}

template <class T>
void parse_number(std::string_view word, T& value, std::string_view expected) {
  if (!parse_all(word, value)) fail("expected {}, found {}", expected, quote(word));
}

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  const auto found =
      std::find_if(attributes.begin(), attributes.end(), [&](const Attribute& a) { return a.name == name; });
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace

void parse_word(std::string_view word, bool& value) {
  value = word == "true" || word == "1";
  if (!value && word != "false" && word != "0") fail("expected true or false, found {}", quote(word));
}

void parse_word(std::string_view word, int32_t& value) { parse_number(word, value, "a 32-bit integer"); }
void parse_word(std::string_view word, int64_t& value) { parse_number(word, value, "a 64-bit integer"); }
void parse_word(std::string_view word, uint64_t& value) { parse_number(word, value, "an unsigned integer"); }
void parse_word(std::string_view word, float& value) { parse_number(word, value, "a number"); }
void parse_word(std::string_view word, double& value) { parse_number(word, value, "a number"); }
void parse_word(std::string_view word, std::string& value) { value = word; }

void parse_word(std::string_view word, Multiplier& value) {
  const size_t split = word.find('p');
  if (split == std::string_view::npos) {
    double ratio = 0;
    parse_word(word, ratio);
    value = Multiplier::fixed_point(ratio);
    return;
  }
  parse_word(word.substr(0, split), value.mantissa);
  parse_word(word.substr(split + 1), value.exponent);
  require(value.exponent >= -Multiplier::exponent_limit && value.exponent <= Multiplier::exponent_limit,
          "expected an exponent within {} of zero, found {}", Multiplier::exponent_limit, value.exponent);
}

std::string to_text(const Multiplier& multiplier) {
  return rq::format("{}p{}", multiplier.mantissa, multiplier.exponent);
}

Attributes Fields::collect(FunctionRef<void(Fields&)> visit) {
  Fields fields;
  visit(fields);
  return std::move(fields.seen_);
}

void Fields::assign(const Attributes& attributes, FunctionRef<void(Fields&)> visit) {
  Fields fields;
  fields.source_ = &attributes;
  visit(fields);
  for (const Attribute& attribute : attributes) {
    if (find_attribute(fields.seen_, attribute.name) != nullptr) continue;
    fail("there is no attribute {}; expected one of: {}", quote(attribute.name),
         join(fields.seen_, ", ", [](const Attribute& known) { return known.name; }));
  }
}

void Fields::operator()(std::string_view name, Extents& values) {
  std::vector<int64_t> list(values.begin(), values.end());
  (*this)(name, list);
  values = Extents(list);
}

void Fields::emit(std::string_view name, std::vector<std::string> words, bool is_list) {
  seen_.push_back({prefix_ + std::string(name), std::move(words), is_list});
}

bool Fields::read(std::string_view name, bool is_list, FunctionRef<void(std::string_view)> parse) {
  emit(name, {}, is_list);
  const Attribute* attribute = find_attribute(*source_, seen_.back().name);
  if (attribute == nullptr) return false;
  in_context([&] { return "attribute " + attribute->name; },
             [&] {
               require(is_list || attribute->words.size() == 1, "expected one value, found {}",
                       attribute->words.size());
               for (const std::string& word : attribute->words) parse(word);
             });
  return true;
}

void Fields::within(std::string_view name, FunctionRef<void()> visit) {
  const size_t outer = prefix_.size();
  if (!name.empty()) prefix_.append(name).append(".");
  visit();
  prefix_.resize(outer);
}

}  // namespace rq
