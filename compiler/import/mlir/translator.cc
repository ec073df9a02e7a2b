#include "compiler/import/mlir/translator.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/size_limits.h"

namespace plait::compiler::mlir {
namespace {

// A longer chain of integer arithmetic is cut, by storing its value.
constexpr int kMaxScalarDepth = 200;

const Rule& rule_for(const Operation& op) {
  static const Rule structured = translate_structured;
  static const Rules rules = [] {
    Rules all;
    for (const auto add : {add_arith_rules, add_math_rules, add_tensor_rules, add_linalg_rules,
                           add_control_rules, add_function_rules, add_shard_rules}) {
      add(all);
    }
    return all;
  }();
  if (!op.indexing_maps.empty()) return structured;
  const auto found = rules.find(op.name);
  if (found == rules.end()) refuse_operation(op.name);
  return found->second;
}

bool is_terminator(const Operation& op) {
  constexpr std::string_view kNames[] = {"func.return", "linalg.yield",  "tensor.yield",
                                         "scf.yield",   "scf.condition", "scf.forall.in_parallel"};
  return std::ranges::count(kNames, op.name) > 0;
}

}  // namespace

bool is_host_type(ElementType type) {
  return type == ElementType::kBool || (is_signed(type) && !is_storage_type(type));
}

ir::Interval range_of(ElementType type) {
  if (type == ElementType::kBool) return {0, 1};
  const int64_t greatest = INT64_MAX >> (64 - bit_width_of(type));
  return {~greatest, greatest};
}

Results Translator::values(ValueIds ids) const {
  Results list;
  for (const ValueId id : ids) list.push_back(value(id));
  return list;
}

std::vector<Expr> Translator::scalars(ValueIds ids) const {
  std::vector<Expr> list;
  for (const ValueId id : ids) list.push_back(scalar(id));
  return list;
}

void Translator::define(ValueId id, Value value) {
  if (const Tensor* x = std::get_if<Tensor>(&value)) {
    // The type may know an extent that the op did not.
    Shape stated = x->shape();
    const std::vector<int64_t>& extents = source.type_of(id).shape;
    PLAIT_ASSERT(extents.size() == stated.size());
    for (size_t axis = 0; axis < stated.size(); ++axis) {
      if (extents[axis] != kDynamic) stated[axis] = extents[axis];
    }
    if (stated != x->shape()) value = builder.compute(agree(x->shape(), stated), *x);
  } else if (const Expr& e = std::get<Expr>(value); is_in_kernel()) {
    compose::check_depth(e, "an expression");
  } else {
    const bool is_work = !e.operands().empty() && !e.is(ir::ScalarOp::kLoad);
    if (is_work && (!is_host_type(e.type()) || e.depth() > kMaxScalarDepth)) {
      value = as_tensor(e)({});
    }
  }
  values_.insert_or_assign(id, std::move(value));
}

void Translator::replace_scalars(const std::map<ValueId, Expr>& scalars) {
  for (const auto& [id, scalar] : scalars) values_.insert_or_assign(id, scalar);
}

void Translator::within(const Operation& op, const std::function<void()>& work) {
  const compose::Origin outer = builder.origin();
  source.at(op, [&] {
    if (++depth_ > limits::kMlirNesting) {
      fail(ErrorCode::kResourceExhausted,
           "regions, and calls within a kernel, nest more than {} deep", limits::kMlirNesting);
    }
    const std::optional<int> device = source.pin(op.attributes);
    if (device && is_in_kernel())
      reject("only a whole kernel can be pinned, not an op of its body");
    const std::string place = source.short_place(op);
    builder.set_origin({place, place, device ? device : outer.device});
    work();
    --depth_;
  });
  builder.set_origin(outer);
}

void Translator::translate(const Operation& op) {
  if (op.name == "shard.sharding") {
    shardings[op.results[0]] = &op;
    return define(op.results[0], ir::boolean(false));  // A call that passes it fails later.
  }
  if (is_in_kernel() && ++kernel_ops_ > limits::kMlirKernelOps) {
    fail(ErrorCode::kResourceExhausted,
         "with its calls and loops spelled out, a kernel has more than the limit of {} ops",
         limits::kMlirKernelOps);
  }
  const Rule& rule = rule_for(op);
  for (const ValueId result : op.results) {
    const Type& type = source.type_of(result);
    element_of(type);
    if (type.is_tensor && op.name != "arith.constant") refuse_in_kernel();
  }
  const ir::ValueId first = builder.next_id();
  const Results results = rule(*this, op);
  PLAIT_ASSERT(results.size() == op.results.size());
  for (size_t n = 0; n < results.size(); ++n) {
    const Tensor* x = std::get_if<Tensor>(&results[n]);
    const bool is_new = x != nullptr && x->id() >= first;
    define(op.results[n], is_new ? results[n] : pinned(results[n], source.pin(op.attributes)));
    if (const Attribute* name = op.find("plait.name"); name != nullptr && x != nullptr) {
      builder.name(tensor(op.results[n]), name->text);
    }
  }
}

// A check that can never hold fails only the calls that get to it. What follows builds on zeros.
void Translator::translate_if_reached(const Operation& op) {
  try {
    translate(op);
  } catch (const PlacedError&) {
    throw;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kFailedCheck) throw;
    builder.rule_out(ir::boolean(true), error.at(builder.origin().place).what());
    for (const ValueId result : op.results) {
      const Type& type = source.type_of(result);
      const Expr zero = ir::number(element_of(type), 0);
      Shape shape;
      for (const int64_t size : type.shape) shape.emplace_back(size == kDynamic ? 0 : size);
      define(result, type.is_tensor ? Value(full(builder, shape, zero)) : zero);
    }
  }
}

Results Translator::run(const Region& region, const Results& arguments) {
  PLAIT_ASSERT(region.arguments.size() <= arguments.size());
  for (size_t n = 0; n < region.arguments.size(); ++n) define(region.arguments[n], arguments[n]);
  // Every call gets to the ops of an exported function's own region.
  const bool is_strict = is_in_kernel() || (exported_ && depth_ == 1);
  for (const Operation& op : region.operations) {
    if (is_terminator(op)) return values(op.operands);
    within(op, [&] { is_strict ? translate(op) : translate_if_reached(op); });
  }
  return {};
}

Expr Translator::Element::guard(const Expr& value) const {
  return if_else(assertions, value, ir::number(value.type(), 0));
}

Translator::Element Translator::evaluate(const Region& region, Exprs arguments, Index point) {
  if (!is_in_kernel()) kernel_ops_ = 0;
  std::optional<Kernel> outer = std::exchange(kernel_, Kernel{std::move(point)});
  Element element;
  for (const Value& value : run(region, Results(arguments.begin(), arguments.end()))) {
    element.yielded.push_back(std::get<Expr>(value));
  }
  element.assertions = std::exchange(kernel_, std::move(outer))->assertions;
  return element;
}

void Translator::refuse_in_kernel() const {
  if (is_in_kernel()) fail(ErrorCode::kUnsupported, "cannot be within the body of a kernel");
}

void Translator::add_assertion(const Expr& assertion) {
  Expr& all = kernel_->assertions;
  all = if_else(all, assertion, ir::boolean(false));
  compose::check_depth(all, "a chain of assertions");
}

Expr Translator::dimension(const Expr& scalar) {
  // Reading the operands, rather than the result, leaves integer arithmetic to the VM.
  bool suits_host = true;
  visit(scalar, [&](const Expr& part) {
    suits_host &= !part.is(ir::ScalarOp::kLoad) || is_host_type(part.type());
  });
  const auto read = [&](const Expr& e) { return builder.read(e, range_of(e.type())); };
  if (!suits_host) return read(scalar);
  return read(
      rewrite(scalar, ir::ScalarOp::kLoad, [&](const Expr& e) { return cast(e.type(), read(e)); }));
}

Expr Translator::extent(const Expr& scalar) {
  Expr size = dimension(scalar);
  if (size.as_integer() >= 0 || (size.interval().min >= 0 && size.interval().max < INT64_MAX)) {
    return size;
  }
  builder.require(less_equal(0, size) & less_equal(size, ir::kDefaultMaxExtent),
                  "an extent is {}, outside of 0..{}", {size, ir::kDefaultMaxExtent});
  return min(max(size, 0), ir::kDefaultMaxExtent);
}

Expr Translator::checked(const Expr& condition, const Expr& value, std::string_view message) {
  if (is_in_kernel() || !condition.is_dimension())
    return builder.checked(condition, value, message);
  builder.require(condition, message);
  return value;
}

Shape Translator::agree(const Shape& a, const Shape& b) {
  PLAIT_ASSERT(a.size() == b.size());
  Shape shape;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    builder.require(equal(a[axis], b[axis]), "shapes differ: {} and {}", {a, b});
    shape.push_back(compose::simpler(a[axis], b[axis]));
  }
  return shape;
}

std::vector<Expr> Translator::mixed(std::span<const int64_t> list, ValueIds& operands) {
  std::vector<Expr> dimensions;
  for (const int64_t entry : list) {
    PLAIT_ASSERT(entry != kDynamic || !operands.empty());
    dimensions.push_back(entry == kDynamic ? dimension(scalar(operands.front())) : entry);
    if (entry == kDynamic) operands = operands.subspan(1);
  }
  return dimensions;
}

Shape Translator::shape(std::span<const int64_t> list, ValueIds& operands) {
  Shape extents = mixed(list, operands);
  for (Expr& size : extents) size = extent(size);
  return extents;
}

Expr Translator::apply(const AffineExpr& expr, Exprs operands) {
  using enum AffineExpr::Kind;
  if (expr.kind == kConstant) return expr.value;
  if (expr.kind == kOperand) return operands[expr.value];
  const Expr a = apply(expr.operands[0], operands);
  const Expr b = apply(expr.operands[1], operands);
  if (expr.kind == kAdd) return a + b;
  if (expr.kind == kMul) return a * b;
  const Expr divisor = checked(less(0, b), b, "a divisor is not positive");
  if (expr.kind == kMod) return mod(a, divisor);
  return expr.kind == kFloorDiv ? floor_div(a, divisor) : ceil_div(a, divisor);
}

std::vector<Expr> Translator::apply(const AffineMap& map, Exprs operands) {
  std::vector<Expr> results;
  for (const AffineExpr& expr : map.results) results.push_back(apply(expr, operands));
  return results;
}

Value Translator::constant(const Type& type, const Attribute& elements) {
  const ir::TensorType whole = {element_of(type), Shape(type.shape.begin(), type.shape.end())};
  if (elements.is_uniform()) {
    const Expr value =
        ir::constant(whole.element, ir::load_scalar(whole.element, &elements.number));
    return type.is_tensor ? Value(full(builder, whole.shape, value)) : value;
  }
  return builder.constant(whole, source.data_of(elements, whole));
}

Tensor Translator::as_tensor(const Value& value) {
  if (const Tensor* x = std::get_if<Tensor>(&value)) return *x;
  const Expr& e = std::get<Expr>(value);
  if (e.is(ir::ScalarOp::kLoad) && e.operands().empty()) return {builder, e.id(), {e.type()}};
  return full(builder, {}, e);
}

Value Translator::pinned(const Value& value, std::optional<int> device) {
  if (!device) return value;
  const compose::Origin outer = builder.origin();
  builder.set_origin({outer.source, outer.place, device});
  const Tensor* x = std::get_if<Tensor>(&value);
  Value copied = x != nullptr ? Value(copy(*x)) : full(builder, {}, std::get<Expr>(value))({});
  builder.set_origin(outer);
  return copied;
}

}  // namespace plait::compiler::mlir
