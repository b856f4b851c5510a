#include "formats/unsupported.h"

namespace rq {

void fail_in_node(const Origin& node, const Error& error) {
  const std::string place = describe(Node{.op = {}, .origins = {node}}) + ": ";
  const std::string message = error.what();
  throw Error(message.starts_with(place) ? message : place + message);
}

void UnsupportedNodes::add(const Origin& node, const std::string& detail) {
  Uses& uses = kinds_[escape(node.op) + (detail.empty() ? "" : ": " + detail)];
  if (uses.count++ == 0) uses.first_node = node.name;
}

void UnsupportedNodes::report() const {
  if (empty()) return;
  fail("the model has {}:\n{}", counted(kinds_.size(), "unsupported operator"),
       join(kinds_, "\n", [](const auto& entry) {
         const auto& [kind, uses] = entry;
         return rq::format("  {} (node {}{})", kind, quote(uses.first_node),
                           uses.count > 1 ? rq::format(" and {} more", uses.count - 1) : "");
       }));
}

}  // namespace rq
