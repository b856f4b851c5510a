#include "backends/c/layers.h"

#include <algorithm>

namespace rq::c {
namespace {

std::string pointer_line(const PortLocation& port, bool is_read, const std::string& address) {
  const std::string type = (is_read ? "const " : "") + type_name(port.type.dtype);
  const bool is_sum = address.find(' ') != std::string::npos && !address.starts_with("rq_");
  return rq::format("  {0}* {1} = ({0}*){2};\n", type, port.name, is_sum ? "(" + address + ")" : address);
}

/// Writes the body of the C function for one step of a stage.
class BodyWriter {
 public:
  BodyWriter(const LayerProgram& program, const LayerSetting& setting, const memory::ScheduleStage& stage,
             size_t position)
      : program_(program),
        setting_(setting),
        stage_(stage),
        position_(position),
        placed_(program.layers[stage.steps[position]]),
        layer_(placed_.layer) {}

  /// Returns an empty string if the step has nothing to do.
  std::string body() const {
    const std::string code = copies() + layer_.code;
    if (code.empty()) return {};
    std::string text = is_banded()
                           ? rq::format(
                                 "  const int32_t first_row = bands[{0}].first, end_row = bands[{0}].end;\n"
                                 "  if (first_row == end_row) return{1};\n",
                                 position_, layer_.failure ? " 0" : "")
                           : whole_rows();
    if (!layer_.tiles.empty())
      text += rq::format("  const int32_t tile = {};\n", layer_.tiles[stage_.forms[position_]]);
    if (!layer_.step.forms.empty())
      text += rq::format("  void* scratch = {};\n", address_at(stage_.scratch_offset));
    text += move_to_lead();
    for (size_t i = 0; i < placed_.reads.size(); ++i) {
      if (!is_in_place(i)) text += pointer_line(placed_.reads[i], true, read_address(i));
    }
    for (const PortLocation& write : placed_.writes) {
      const bool is_empty = write.type.byte_count() == 0;
      text += pointer_line(write, false, is_empty ? "arena" : write_address(write));
      if (is_empty) text += rq::format("  (void){};\n", write.name);
    }
    return text + (layer_.failure ? "  int failed = 0;\n" + code + "  return failed;\n" : code);
  }

 private:
  std::string address_at(int64_t offset) const { return setting_.addresses.at(offset); }
  bool is_banded() const { return !stage_.bands.empty(); }
  int64_t offset_of(const PortLocation& port) const {
    return setting_.plan.offsets[port.location.buffer] + port.location.offset;
  }
  int64_t lead_offset() const { return offset_of(placed_.writes[0]) + stage_.overlap->lead; }

  std::string whole_rows() const {
    return layer_.step.rows == 0
               ? ""
               : rq::format("  const int32_t first_row = 0, end_row = {};\n", layer_.step.rows);
  }

  bool is_in_place(const memory::Part& part) const {
    return offset_of(placed_.reads[part.read]) == offset_of(placed_.writes[0]) + part.offset;
  }
  bool is_in_place(size_t read) const {
    const std::vector<memory::Part>& parts = layer_.step.parts;
    const auto part = std::ranges::lower_bound(parts, read, {}, &memory::Part::read);
    return part != parts.end() && part->read == read && is_in_place(*part);
  }

  std::string copies() const {
    std::string text;
    for (const memory::Part& part : layer_.step.parts) {
      if (is_in_place(part)) continue;
      const PortLocation& read = placed_.reads[part.read];
      const int64_t elements = part.offset / bytes_of(placed_.writes[0].type.dtype);
      text += rq::format("  rq_copy(y{}, {}, {});\n", elements == 0 ? "" : rq::format(" + {}", elements),
                         read.name, read.type.byte_count());
    }
    return text;
  }

  std::string move_to_lead() const {
    if (!stage_.overlap) return {};
    const PortLocation& read = placed_.reads[stage_.overlap->read];
    std::string note = rq::format("  // y overwrites {} as it goes.\n", read.name);
    if (offset_of(read) == lead_offset()) return note;
    return note + rq::format("  rq_move_up({}, {}, {});\n", address_at(lead_offset()),
                             address_at(offset_of(read)), read.type.byte_count());
  }

  std::string read_address(size_t index) const {
    const PortLocation& read = placed_.reads[index];
    if (stage_.overlap && stage_.overlap->read == index) return address_at(lead_offset());
    std::string start = address_at(offset_of(read));
    if (!is_banded() || layer_.step.row_uses[index].rows == 0) return start;

    const memory::RowUse& use = layer_.step.row_uses[index];
    std::string row = use.stride == 1 ? "first_row" : rq::format("first_row * {}", use.stride);
    if (use.before != 0) row = rq::format("rq_max({} - {}, 0)", row, use.before);
    for (size_t earlier = 0; earlier < position_; ++earlier) {
      if (program_.problem.steps[stage_.steps[earlier]].writes[0] == read.location.buffer)
        row = rq::format("({} - bands[{}].held)", row, earlier);
    }
    return rq::format("{} + {} * {}", start, row, read.type.byte_count() / use.rows);
  }

  std::string write_address(const PortLocation& write) const {
    std::string start = address_at(offset_of(write));
    if (!is_banded()) return start;
    return rq::format("rq_slide({}, {}, &bands[{}])", start, write.type.byte_count() / layer_.step.rows,
                      position_);
  }

  const LayerProgram& program_;
  const LayerSetting& setting_;
  const memory::ScheduleStage& stage_;
  size_t position_;
  const PlacedLayer& placed_;
  const LayerCode& layer_;
};

std::string heading_of(const PlacedLayer& placed) {
  constexpr size_t most_listed = 8;
  std::string text = rq::format("// {}\n", placed.heading);
  for (const std::vector<PortLocation>* ports : {&placed.reads, &placed.writes}) {
    for (const PortLocation& port : std::span(*ports).first(std::min(ports->size(), most_listed)))
      text += rq::format("//   {}: {}\n", port.name, describe(port.type));
  }
  return text;
}

std::string call_of(const LayerCode& layer, const LayerSetting& setting, const std::string& band = {}) {
  std::string call = rq::format("{}({}{})", layer.name, join(setting.pointers), band);
  if (layer.failure)
    call = rq::format("status |= {} ? {}_{} : 0", call, setting.macro, macro_suffix(*layer.failure));
  return rq::format("RQ_WATCHED({}, {});\n", layer.name, call);
}

std::string function_of(const PlacedLayer& placed, const LayerSetting& setting, bool is_banded,
                        const std::string& body) {
  const auto declared = [](const std::string& name) {
    return (name == "weights" ? "const uint8_t* " : "uint8_t* ") + name;
  };
  const std::string unused =
      setting.pointers.size() > 1 ? rq::format("  (void){};\n", join(setting.pointers, ", (void)")) : "";
  return rq::format("{}{}RQ_LAYER {} {}({}{}) {{\n{}{}}}\n\n", heading_of(placed), placed.layer.constants,
                    placed.layer.failure ? "int" : "void", placed.layer.name,
                    join(setting.pointers, ", ", declared), is_banded ? ", const rq_band* bands" : "", unused,
                    body);
}

void write_chain(LayerProgram& program, const memory::ScheduleStage& stage, const LayerSetting& setting,
                 WrittenLayers& written) {
  const auto name_of = [&](size_t step) { return program.layers[step].layer.name; };
  std::string table = rq::format("[{}][{}] = {{\n", stage.bands.size(), stage.steps.size());
  for (const std::vector<memory::RowBand>& bands : stage.bands) {
    std::vector<Expression> items;
    items.reserve(bands.size());
    for (const memory::RowBand& band : bands)
      items.push_back(braced({band.first, band.end, band.held, band.dropped}));
    table += wrapped("    {", items, 5) + "},\n";
  }
  std::string definition;
  const std::string name =
      program.flash.define(definition, name_of(stage.steps[0]) + "_bands",
                           {"rq_band", table + "}", 8 * std::ssize(stage.bands) * std::ssize(stage.steps)});
  if (!definition.empty()) {
    written.definitions += rq::format("// The layers from {} to {} take turns on bands of rows.\n{}\n",
                                      name_of(stage.steps.front()), name_of(stage.steps.back()), definition);
  }
  written.calls += rq::format("  for (int32_t band = 0; band < {}; ++band) {{\n", stage.bands.size());
  for (const size_t step : stage.steps)
    written.calls += "    " + call_of(program.layers[step].layer, setting, rq::format(", {}[band]", name));
  written.calls += "  }\n";
}

}  // namespace

std::string describe(const Type& type) {
  std::string text = rq::format("{}{}", type.dtype, type.shape);
  const Quantization& quantization = type.quantization;
  if (!quantization.is_per_tensor()) return text;
  return rq::format("{}, scale {}, zero point {}", text, quantization.scale(), quantization.zero_point());
}

WrittenLayers write_layers(LayerProgram& program, const LayerSetting& setting) {
  // The layers are defined in the graph's order, since a later one may use the constants of an earlier one.
  std::vector<std::string> functions(program.layers.size());
  WrittenLayers written;
  for (const memory::ScheduleStage& stage : setting.plan.stages) {
    for (size_t position = 0; position < stage.steps.size(); ++position) {
      const PlacedLayer& placed = program.layers[stage.steps[position]];
      const std::string body = BodyWriter(program, setting, stage, position).body();
      if (body.empty()) continue;
      functions[stage.steps[position]] = function_of(placed, setting, !stage.bands.empty(), body);
      if (stage.bands.empty()) written.calls += "  " + call_of(placed.layer, setting);
    }
    if (!stage.bands.empty()) write_chain(program, stage, setting, written);
  }
  written.definitions.insert(0, join(functions, ""));
  return written;
}

}  // namespace rq::c
