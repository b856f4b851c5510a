#include "tools/run/results.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <tuple>

#include "base/files.h"
#include "data/labels.h"
#include "data/npy.h"
#include "tools/inputs/convert_values.h"

namespace rq {
namespace {

/// The classes run along the last axis that is longer than 1, and only a batch may come before it.
int64_t class_count(const Tensor& output) {
  Extents extents = output.type().extents();
  while (extents.size() > 1 && extents.back() == 1) extents.pop_back();
  const bool is_list = !extents.empty() && extents.product() > 0 &&
                       (extents.size() == 1 || extents.product() == extents[0] * extents.back());
  require(is_list, "labels need an output that is a list of scores, found {}", output.type());
  return extents.back();
}

}  // namespace

std::string preview(const Tensor& output) {
  constexpr int64_t most = 8;
  const Tensor reals = dequantized(output);
  const ConstView view = reals.view();
  std::vector<std::string> words;
  for (int64_t index = 0; index < std::min(view.size(), most); ++index) {
    words.push_back(is_float(view.dtype()) ? rq::format("{:.6g}", view.number(index))
                                           : view.integer_text(index));
  }
  if (view.size() > most) words.push_back(rq::format("... ({} values)", grouped(view.size())));
  return join(words, " ");
}

std::string output_table(std::span<const PortInfo> ports, std::span<const Tensor> outputs, Style style) {
  Table table{{"output"}, {"type"}, {"real values"}};
  for (size_t index = 0; index < outputs.size(); ++index) {
    table.add({escape(ports[index].name), to_text(outputs[index].type()), preview(outputs[index])});
  }
  return table.render(style);
}

Classes::Classes(const std::string& label_file, std::span<const Tensor> outputs) {
  const Bytes bytes = read_file(label_file);
  std::string first_failure;
  for (; output_ < outputs.size(); ++output_) {
    try {
      labels_ = read_labels(bytes, class_count(outputs[output_]));
      return;
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  fail("{}: {}", escape(label_file), first_failure);
}

std::vector<std::vector<Classes::Score>> Classes::best_of_each_row(std::span<const Tensor> outputs,
                                                                   size_t count) const {
  const Tensor reals = dequantized(outputs[output_]);
  require(class_count(reals) == std::ssize(labels_), "expected {} scores, found {}", labels_.size(),
          reals.type());
  const ConstView view = reals.view();
  const auto rank_of = [](const Score& score) {
    return std::tuple(std::isnan(score.value), std::isnan(score.value) ? 0 : -score.value, score.index);
  };
  std::vector<std::vector<Score>> rows;
  for (int64_t next = 0; next < view.size();) {
    std::vector<Score>& row = rows.emplace_back();
    for (size_t index = 0; index < labels_.size(); ++index) row.push_back({index, view.number(next++)});
    std::sort(row.begin(), row.end(),
              [&](const Score& a, const Score& b) { return rank_of(a) < rank_of(b); });
    row.resize(std::min(count, row.size()));
  }
  return rows;
}

std::string Classes::name_of(size_t index) const {
  return labels_[index].empty() ? rq::format("(class {})", index) : escape(labels_[index]);
}

std::string Classes::ranking(std::span<const Tensor> outputs, Style style) const {
  return join(best_of_each_row(outputs, 5), "\n", [&](const std::vector<Score>& row) {
    Table table{{"", Table::Align::right}, {""}};
    for (const auto& [index, value] : row) {
      table.add({rq::format("{:.4f}", value),
                 index == row.front().index ? style.bold(name_of(index)) : name_of(index)});
    }
    return table.render(style);
  });
}

std::string Classes::best(std::span<const Tensor> outputs) const {
  return join(best_of_each_row(outputs, 1), "\t",
              [&](const std::vector<Score>& row) { return name_of(row.front().index); });
}

void OutputStack::add(std::span<const Tensor> outputs) {
  bytes_.resize(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Type& type = outputs[index].type();
    if (count_ == 0) types_.push_back(type);
    require(type.shape == types_[index].shape,
            "output {} is {} here but was {} before, so the two cannot share a file", index, type.shape,
            types_[index].shape);
    bytes_[index] += outputs[index].bytes().text();
  }
  count_ += 1;
}

std::vector<Tensor> OutputStack::stacked() const {
  std::vector<Tensor> tensors;
  for (size_t index = 0; index < types_.size(); ++index) {
    Extents extents{count_};
    for (const int64_t extent : types_[index].extents()) extents.push_back(extent);
    tensors.emplace_back(Type{types_[index].dtype, extents}, Bytes::copy_of(bytes_[index]));
  }
  return tensors;
}

void create_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", quote(folder), error.message());
}

std::vector<std::string> output_paths(const std::string& folder, size_t count) {
  std::vector<std::string> paths(count);
  for (size_t index = 0; index < count; ++index) paths[index] = rq::format("{}/output_{}.npy", folder, index);
  return paths;
}

void write_outputs(const std::string& folder, std::span<const Tensor> outputs) {
  create_folder(folder);
  FileSet files;
  const std::vector<std::string> paths = output_paths(folder, outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) files.add(paths[index], write_npy(outputs[index]));
  files.commit();
}

}  // namespace rq
