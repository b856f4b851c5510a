#include "tools/inputs/fit_data.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/checked.h"
#include "tools/inputs/fit_picture.h"
#include "tools/inputs/shapes.h"

namespace rq {
namespace {

/// How a file's values divide into samples.
struct Division {
  int64_t count = 1;
  Extents extents{};
};

std::optional<Extents> as_one_sample(const Extents& found, const Shape& shape) {
  if (may_be_equal(shape, found)) return found;
  if (found.size() + 1 == shape.rank()) {
    Extents batched{1};
    for (const int64_t extent : found) batched.push_back(extent);
    if (may_be_equal(shape, batched)) return batched;
  }
  const std::optional<Extents> assumed = assumed_extents(shape);
  if (assumed && equal_but_for_unit_axes(*assumed, found)) return assumed;
  return std::nullopt;
}

std::optional<Division> divide_shaped(const Extents& found, const Shape& shape, SampleCount wanted) {
  const std::optional<Extents> whole = as_one_sample(found, shape);
  if (wanted == SampleCount::any && shape.ranked() && found.size() > (whole ? 1 : 0)) {
    if (const auto each = as_one_sample(found.slice(1, found.size()), shape))
      return Division{found[0], *each};
  }
  if (whole) return Division{1, *whole};
  return std::nullopt;
}

/// For values that come with no shape. They can decide one open dimension; an open batch beside it is 1.
std::optional<Division> divide_flat(int64_t values, Shape shape, SampleCount wanted) {
  const auto is_open = [](const Dim& dim) { return !dim.known(); };
  const auto open_dims = [&] { return std::count_if(shape.dims().begin(), shape.dims().end(), is_open); };
  if (wanted == SampleCount::any || open_dims() > 1) shape = with_batch_of_one(shape);
  require(shape.ranked() && open_dims() <= 1, "this file cannot say what {} is; fix it with --shape", shape);

  int64_t known = 1;
  for (const Dim& dim : shape.dims()) known = dim.known() ? checked_mul(known, dim.extent()) : known;
  if (known == 0 || values % known != 0) return std::nullopt;
  Division division{values / known};
  for (const Dim& dim : shape.dims())
    division.extents.push_back(dim.known() ? dim.extent() : std::exchange(division.count, 1));
  if (division.count != 1 && wanted == SampleCount::one) return std::nullopt;
  return division;
}

/// A row has to be one value, or whole trailing axes of a sample: anything else is transposed or mismatched.
std::optional<Division> divide_table(const Extents& found, const Shape& shape, SampleCount wanted) {
  if (const std::optional<Division> division = divide_shaped(found, shape, wanted)) return division;
  const std::optional<Division> division = divide_flat(found.product(), shape, wanted);
  for (int axis = 0; division && axis <= division->extents.size(); ++axis) {
    if (division->extents.slice(axis, division->extents.size()).product() == found[1]) return division;
  }
  return std::nullopt;
}

/// Text has no element type to say whether the numbers are real or stored.
Values meaning_of_table(const Tensor& table, const Type& type, Values stated) {
  const Quantization& quantization = type.quantization;
  if (stated != Values::by_type || !quantization || quantization == Quantization::per_tensor(1, 0))
    return stated;
  const std::span<const double> numbers = table.view().as<double>();
  require(
      std::any_of(numbers.begin(), numbers.end(), [](double number) { return number != std::floor(number); }),
      "whole numbers for {} could be real values or stored ones; say which with --values real or --values "
      "stored",
      type.encoding());
  return Values::real;
}

/// Fits each kind of item, and keeps a list of what it did.
class Fitter {
 public:
  Fitter(const Type& type, SampleCount wanted, const InputOptions& options)
      : type_(type), wanted_(wanted), options_(options) {}

  const std::vector<std::string>& steps() const { return steps_; }

  Samples operator()(const ArraySource& array) {
    const std::optional<Division> division = divide_shaped(array.type.extents(), type_.shape, wanted_);
    if (!division) {
      const bool holds_samples =
          divide_shaped(array.type.extents(), type_.shape, SampleCount::any).has_value();
      fail("expected the shape {}, found {}{}", type_.shape, array.type.shape,
           holds_samples ? "; a file of several samples goes with --data" : "");
    }
    return converted(array, *division, options_.values);
  }

  Samples operator()(const NumberTable& table) {
    const Extents found = table.values.type().extents();
    const std::optional<Division> division = divide_table(found, type_.shape, wanted_);
    if (!division) {
      fail("expected the shape {}, found {} of {}", type_.shape, counted(found[0], "row"),
           counted(found[1], "number"));
    }
    if (table.header_lines > 0) {
      steps_.push_back(rq::format("skipped {} (columns go by position, not by name)",
                                  counted(table.header_lines, "header line")));
    }
    if (table.dropped_index) steps_.emplace_back("skipped the unnamed first column");
    return converted(source_of(table.values), *division,
                     meaning_of_table(table.values, type_, options_.values));
  }

  Samples operator()(const Bytes& raw) {
    require(type_.element != Element::unknown, "raw data needs an input whose type is known");
    const int64_t width = bytes_of(type_.element);
    const std::optional<Division> division = divide_flat(std::ssize(raw) / width, type_.shape, wanted_);
    if (!division || std::ssize(raw) % width != 0) {
      fail("expected raw {}{}{}, found {}", type_.element, type_.shape,
           type_.is_static() ? rq::format(" ({} bytes)", type_.byte_count()) : "",
           counted(raw.size(), "byte"));
    }
    return {validated(type_.with_shape(division->extents)), division->count, reader_of(raw)};
  }

  Samples operator()(const PictureFile& file) {
    const Converted result = fit_picture(file, type_, options_, steps_);
    record(result.quantized, result.clipped);
    return {result.tensor.type(), 1, reader_of(result.tensor.bytes())};
  }

 private:
  /// A sample at a time, because scales may run along one of its axes. All are checked now, but none is kept.
  Samples converted(const ArraySource& data, const Division& division, Values values) {
    Samples given{{data.type.element, division.extents}, division.count, data.read};
    require(given.count == 1 || data.type.element_count() > 0, "the file holds no values");
    if (given.type.element == type_.element && values != Values::real) {
      return {validated(type_.with_shape(division.extents)), given.count, given.read};
    }
    Converted latest;
    int64_t clipped = 0;
    for (int64_t index = 0; index < given.count; ++index) {
      const auto convert = [&] { return convert_values(given[index], type_, values); };
      latest =
          given.count == 1 ? convert() : in_context([&] { return rq::format("sample {}", index); }, convert);
      clipped += latest.clipped;
    }
    record(latest.quantized, clipped);
    if (given.count == 1) return {latest.tensor.type(), 1, reader_of(latest.tensor.bytes())};
    given.convert = [type = type_, values](const Tensor& sample) {
      return convert_values(sample, type, values).tensor;
    };
    return given;
  }

  void record(bool quantized, int64_t clipped) {
    if (quantized) steps_.push_back(rq::format("quantized to {}", type_.encoding()));
    if (clipped > 0) steps_.push_back(rq::format("with {} clipped to its range", counted(clipped, "value")));
  }

  const Type& type_;
  SampleCount wanted_;
  const InputOptions& options_;
  std::vector<std::string> steps_;
};

}  // namespace

Tensor Samples::operator[](int64_t index) const {
  const auto size = static_cast<uint64_t>(type.byte_count());
  const Tensor tensor(type, read(static_cast<uint64_t>(index) * size, size));
  return convert ? convert(tensor) : tensor;
}

Samples fit_data(const DataItem& item, const PortInfo& input, SampleCount wanted,
                 const InputOptions& options) {
  Fitter fitter(input.type, wanted, options);
  Samples samples = in_context([&] { return "input " + quote(input.name); },
                               [&] { return std::visit(fitter, item.content); });
  if (!fitter.steps().empty())
    options.note(rq::format("input {}: {}", quote(input.name), join(fitter.steps())));
  const bool is_scaled = !options.scaling_is_assumed && !(options.mean.empty() && options.scale.empty());
  if ((is_scaled || options.bgr) && !std::holds_alternative<PictureFile>(item.content))
    options.note(
        rq::format("input {}: not a picture, so --mean, --scale and --bgr do not apply", quote(input.name)));
  return samples;
}

}  // namespace rq
