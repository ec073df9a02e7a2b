#include "compiler/pipeline/unread_weights.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

constexpr std::string_view kUnreadScope = "$unread";
// Smaller ones are worth reading: zero points and masks, if they are uniform, change the kernels.
constexpr int64_t kMostReadElements = int64_t{1} << 16;

bool is_parameter_in(std::string_view scope, const ir::Op& op) {
  return op.kind == ir::OpKind::kParameter && op.parameter.scope == scope;
}

}  // namespace

std::string_view name_of(Unread unread) { return unread == Unread::kLarge ? "large" : "external"; }

Unread parse_unread(std::string_view text) {
  for (const Unread unread : {Unread::kLarge, Unread::kExternal}) {
    if (text == name_of(unread)) return unread;
  }
  reject("expected large or external, got {}", quote(text));
}

bool lacks_weights(const ir::Program& program) {
  return std::ranges::any_of(program.functions, [](const ir::Function& function) {
    return std::ranges::any_of(function.ops,
                               [](const ir::Op& op) { return is_parameter_in(kAbsentScope, op); });
  });
}

UnreadWeights::UnreadWeights(ir::Program& program, const std::string& model, Unread which) {
  if (which == Unread::kNone) return;
  std::map<std::pair<const std::byte*, size_t>, size_t> positions;
  for (ir::Function& function : program.functions) {
    for (ir::Op& op : function.ops) {
      if (op.kind != ir::OpKind::kConstant) continue;
      const bool is_external = !op.data.path().empty() && op.data.path() != model;
      if (op.type.elements().as_integer() <= kMostReadElements &&
          !(is_external && which == Unread::kExternal)) {
        continue;
      }
      const auto [entry, is_new] = positions.emplace(
          std::pair(op.data.bytes().data(), op.data.bytes().size()), weights_.size());
      if (is_new) weights_.push_back(op.data);
      op.kind = ir::OpKind::kParameter;
      op.parameter = {std::string(kUnreadScope), std::to_string(entry->second)};
      op.data = {};
    }
  }
}

void UnreadWeights::restore(ir::Program& program) const {
  for (ir::Function& function : program.functions) {
    for (ir::Op& op : function.ops) {
      if (!is_parameter_in(kUnreadScope, op)) continue;
      const int64_t position = parse_integer(op.parameter.name).value_or(-1);
      if (position < 0 || position >= std::ssize(weights_)) continue;
      op.kind = ir::OpKind::kConstant;
      op.data = weights_[position];
      op.parameter = {};
    }
  }
}

}  // namespace plait::compiler
