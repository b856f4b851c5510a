#include "tools/text/json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace rq {

struct JsonWriter {
  using Native = nlohmann::ordered_json;

  static Native native(const Json& json) {
    switch (json.kind_) {
      case Json::Kind::null: return nullptr;
      case Json::Kind::truth: return json.integer_ != 0;
      case Json::Kind::integer: return json.integer_;
      case Json::Kind::number: return json.number_;
      case Json::Kind::text: return as_utf8(json.text_);
      case Json::Kind::array:
      case Json::Kind::object: break;
    }
    const bool is_object = json.kind_ == Json::Kind::object;
    Native nested = is_object ? Native::object() : Native::array();
    for (size_t i = 0; i < json.items_.size(); ++i)
      (is_object ? nested[as_utf8(json.keys_[i])] : nested[i]) = native(json.items_[i]);
    return nested;
  }

  static std::string dump(const Json& json, int indent) {
    return native(json).dump(indent, ' ', /*ensure_ascii=*/true);
  }
};

Json::Json(const Shape& shape) {
  if (!shape.ranked()) return;
  *this = array(shape.dims(), [](const Dim& dim) {
    return dim.known() ? Json(dim.extent()) : dim.name().empty() ? Json() : Json(dim.name());
  });
}

Json Json::object(std::initializer_list<std::pair<const char*, Json>> members) {
  Json json;
  json.kind_ = Kind::object;
  for (const auto& [key, value] : members) json.set(key, value);
  return json;
}

void Json::set(std::string key, Json value) {
  keys_.push_back(std::move(key));
  items_.push_back(std::move(value));
}

std::string Json::pretty() const { return JsonWriter::dump(*this, 2) + "\n"; }
std::string Json::compact() const { return JsonWriter::dump(*this, -1); }

}  // namespace rq
