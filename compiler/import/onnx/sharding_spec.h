// What a node's sharding_spec means.
#pragma once

#include "compiler/import/onnx/node.h"

namespace plait::compiler::onnx {

// Throws for a spec that names none of the node's inputs and outputs.
void check_sharding_specs(const NodeProto& node);

// Shards the node's input or output of this name, if the node has a spec for it.
void apply_sharding_spec(const NodeProto& node, std::string_view name, std::optional<Value>& value);

}  // namespace plait::compiler::onnx
