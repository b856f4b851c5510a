#include "backends/nnapi/built_model.h"

#include <algorithm>

#include "base/checked.h"

namespace rq::nnapi {
namespace {

template <class List>
uint32_t count_of(const List& list) {
  return narrow<uint32_t>(list.size());
}

Owned<abi::Model> new_model(const Library& library) {
  abi::Model* model = nullptr;
  library.create_model(&model);
  return library.own_model(model);
}

}  // namespace

BuiltModel::BuiltModel(const Library& library, const Blueprint& blueprint)
    : library_(&library), model_(new_model(library)) {
  for (const Operand& operand : blueprint.operands) add_operand(operand);
  for (const auto& [kind, inputs, outputs] : blueprint.operations) {
    library.add_operation(handle(), kind->code, count_of(inputs), inputs.data(), count_of(outputs),
                          outputs.data());
    operation_names_.push_back(kind->name);
  }
  library.identify_ports(handle(), count_of(blueprint.inputs), blueprint.inputs.data(),
                         count_of(blueprint.outputs), blueprint.outputs.data());
  library.finish_model(handle());
}

void BuiltModel::add_operand(const Operand& operand) {
  const auto index = narrow<int32_t>(constants_.size());
  const std::vector<uint32_t> extents(operand.extents.begin(), operand.extents.end());
  const abi::OperandType type{static_cast<int32_t>(operand.code), count_of(extents),
                              extents.empty() ? nullptr : extents.data(), operand.scale, operand.zero_point};
  library_->add_operand(handle(), &type);
  if (operand.code == OperandCode::per_channel) {
    const abi::ChannelScales scales{operand.channel_axis, count_of(operand.channel_scales),
                                    operand.channel_scales.data()};
    library_->set_channel_scales(handle(), index, &scales);
  }
  const Bytes& data = constants_.emplace_back(operand.data ? operand.data() : Bytes());
  if (!data.empty()) library_->set_value(handle(), index, data.data(), data.size());
}

std::vector<std::string_view> BuiltModel::lacking_on(const std::vector<Device>& devices) const {
  const auto supported = std::make_unique<bool[]>(operation_names_.size());
  library_->get_supported(handle(), handles_of(devices).data(), count_of(devices), supported.get());
  std::vector<std::string_view> lacking;
  for (size_t i = 0; i < operation_names_.size(); ++i) {
    if (!supported[i] && std::find(lacking.begin(), lacking.end(), operation_names_[i]) == lacking.end())
      lacking.push_back(operation_names_[i]);
  }
  return lacking;
}

Sha256::Digest BuiltModel::cache_token(const Blueprint& blueprint, std::string_view context) const {
  Sha256 hash;
  // Each part says how long it is, so no two blueprints give the same text.
  hash.add(rq::format("{}:{} in [{}] out [{}];", context.size(), context, join(blueprint.inputs),
                      join(blueprint.outputs)));
  for (const auto& [kind, inputs, outputs] : blueprint.operations)
    hash.add(rq::format("{} [{}] [{}];", kind->name, join(inputs), join(outputs)));
  for (size_t i = 0; const Operand& operand : blueprint.operands) {
    hash.add(rq::format("{} {} {} {} {} [{}] {}:", static_cast<int32_t>(operand.code), operand.extents,
                        operand.scale, operand.zero_point, operand.channel_axis, join(operand.channel_scales),
                        constants_[i].size()));
    hash.add(constants_[i++].text());
  }
  return std::move(hash).finish();
}

}  // namespace rq::nnapi
