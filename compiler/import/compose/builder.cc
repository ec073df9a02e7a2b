#include "compiler/import/compose/builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "compiler/import/compose/dimensions.h"
#include "compiler/import/compose/size_limits.h"
#include "compiler/ir/text.h"

namespace plait::compiler::compose {
namespace {

// Replaces each {} by the next detail, whose dimensions `show` turns into text.
std::string fill_in(std::string_view message, std::initializer_list<Builder::Detail> details,
                    const std::function<std::string(const Expr&)>& show) {
  std::string text;
  for (const Builder::Detail& detail : details) {
    const size_t slot = message.find("{}");
    PLAIT_ASSERT(slot != message.npos);
    text += message.substr(0, slot);
    message.remove_prefix(slot + 2);
    if (const Shape* shape = std::get_if<Shape>(&detail)) {
      text += "[";
      for (size_t i = 0; i < shape->size(); ++i) text += (i > 0 ? ", " : "") + show((*shape)[i]);
      text += "]";
    } else {
      text += show(std::get<Expr>(detail));
    }
  }
  return text.append(message);
}

}  // namespace

int axis_within(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) reject("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<Expr> join(Exprs first, Exprs second, Exprs third) {
  std::vector<Expr> list;
  for (const Exprs part : {first, second, third}) list.insert(list.end(), part.begin(), part.end());
  return list;
}

std::vector<Expr> with(Exprs list, size_t position, const Expr& value) {
  std::vector<Expr> changed(list.begin(), list.end());
  changed[position] = value;
  return changed;
}

std::vector<Expr> with_new(Exprs list, size_t position, const Expr& value) {
  return join(before(list, position), {&value, 1}, from(list, position));
}

std::vector<Expr> without(Exprs list, size_t position) {
  return join(before(list, position), from(list, position + 1));
}

int Tensor::axis(int64_t axis) const { return axis_within(axis, rank()); }

Expr Tensor::operator()(Index index) const {
  PLAIT_ASSERT(index.size() == shape().size());
  // It is never evaluated, though extents that are read at run time may not show that.
  if (std::ranges::count(shape(), Expr(0)) > 0) return ir::number(element(), 0);
  return ir::load(element(), id_, std::move(index));
}

Expr Tensor::item() const {
  builder_->require(equal(type_.elements(), 1), "expected one element, got {}", {shape()});
  return (*this)(Index(rank(), 0));
}

Builder::Builder(std::string name, ir::Linkage linkage) : resolver_(function_) {
  function_.name = std::move(name);
  function_.linkage = linkage;
}

Expr Builder::new_symbol(std::string_view hint, ir::Interval bounds, int64_t typical) {
  std::string name(hint);
  const size_t count = symbol_names_.size();
  for (size_t number = count; !symbol_names_.try_emplace(name, count).second; ++number) {
    name = fmt::format("{}{}", hint, number);
  }
  return ir::symbol({name, bounds.min, bounds.max, std::clamp(typical, bounds.min, bounds.max)});
}

bool Builder::is_within_first_symbols(const Expr& dimension, size_t count) const {
  return std::ranges::all_of(collect(dimension, ir::ScalarOp::kSymbol), [&](const Expr& symbol) {
    return symbol_names_.at(symbol.symbol().name) < count;
  });
}

void Builder::name(const Tensor& tensor, std::string_view name) {
  std::string& current = function_.ops[tensor.id()].name;
  if (current.empty()) current = name;
}

Tensor Builder::add(ir::Op op) {
  if (std::ssize(function_.ops) >= limits::kOps) {
    fail(ErrorCode::kResourceExhausted, "the program needs more than the limit of {} ops",
         limits::kOps);
  }
  check_shape_limits(op.type.shape);
  if (op.body) check_depth(op.body, "an expression");
  if (!origin_.source.empty()) op.sources = {origin_.source};
  if (op.runs_on_device()) op.device = origin_.device;
  ir::TensorType type = op.type;
  return {*this, function_.add(std::move(op)), std::move(type)};
}

Tensor Builder::input(std::string name, ir::TensorType type) {
  for (const Expr& extent : type.shape) {
    if (!extent.is(ir::ScalarOp::kSymbol)) continue;
    symbol_names_.try_emplace(extent.symbol().name, symbol_names_.size());
  }
  return add({.kind = ir::OpKind::kInput, .name = std::move(name), .type = std::move(type)});
}

Tensor Builder::constant(ir::TensorType type, ir::Data data) {
  return add({.kind = ir::OpKind::kConstant, .type = std::move(type), .data = std::move(data)});
}

Tensor Builder::compute(Shape shape, const std::function<Expr(const Index&)>& element) {
  check_shape_limits(shape);
  Expr body = element(ir::variables_over(shape));
  return add({.type = {body.type(), std::move(shape)}, .body = std::move(body)});
}

Tensor Builder::reduce(Shape shape, ir::Combiner combiner, Shape extents,
                       const std::function<Expr(const Index&, const Index&)>& term,
                       const std::function<Expr(const Expr&)>& finish) {
  check_shape_limits(join(shape, extents));
  const Index inner = ir::variables_over(extents, static_cast<int>(shape.size()));
  Expr combined = term(ir::variables_over(shape), inner);
  const bool is_arithmetic = combiner == ir::Combiner::kSum || combiner == ir::Combiner::kProduct;
  if (!extents.empty() && (is_storage_type(combined.type()) ||
                           (is_arithmetic && combined.type() == ElementType::kBool))) {
    reject("cannot {} {} elements; cast them first", is_arithmetic ? "add or multiply" : "compare",
           name_of(combined.type()));
  }
  Expr body = extents.empty() ? combined : ir::accumulator(combined.type());
  if (finish) body = finish(body);
  ir::Op op{.type = {body.type(), std::move(shape)}, .body = body};
  if (!extents.empty()) op.reduction = {combiner, std::move(extents), std::move(combined)};
  return add(std::move(op));
}

std::string Builder::placed(std::string_view message) const {
  std::string place = origin_.place;
  // A name from the source must not be taken for a slot.
  for (size_t slot = 0; (slot = place.find("{}", slot)) != place.npos;) place.insert(++slot, " ");
  return place.empty() ? std::string(message) : fmt::format("{}: {}", place, message);
}

void Builder::require(const Expr& condition, std::string_view message,
                      std::initializer_list<Detail> details) {
  if (!is_host_dimension(condition)) return require(equal(read(condition), 1), message, details);
  if (is_true(condition)) return;
  if (is_false(condition)) {
    throw Error(ErrorCode::kFailedCheck,
                fill_in(message, details, [](const Expr& e) { return ir::to_string(e); }));
  }
  std::vector<Expr> dimensions;
  const std::string text = fill_in(message, details, [&](const Expr& dimension) -> std::string {
    if (const auto value = dimension.as_integer()) return std::to_string(*value);
    dimensions.push_back(dimension);
    return "{}";
  });
  add_requirement(condition, placed(text), std::move(dimensions));
}

void Builder::add_requirement(const Expr& condition, std::string message,
                              std::vector<Expr> details) {
  const auto [known, is_new] = required_.try_emplace(condition, next_id());
  if (!is_new && function_.ops[known->second].kind == ir::OpKind::kRequire) return;
  known->second = next_id();
  add({.kind = ir::OpKind::kRequire,
       .body = condition,
       .message = std::move(message),
       .details = std::move(details)});
}

void Builder::rule_out(const Expr& condition, std::string_view message) {
  if (!is_false(condition)) add_requirement(~condition, std::string(message), {});
}

Expr Builder::checked(const Expr& condition, const Expr& value, std::string_view message) const {
  return if_else(condition, value, ir::failure(value.type(), placed(message)));
}

// A dimension cannot fail, so the checks in one become requirements.
Expr Builder::hoist_checks(const Expr& expr) {
  if (!expr.contains(ir::ScalarOp::kFail)) return expr;
  Expr result = rewrite(expr, ir::ScalarOp::kIf, [&](const Expr& choice) {
    for (const int side : {1, 2}) {
      const Expr& failing = choice.operand(side);
      if (!failing.is(ir::ScalarOp::kFail) || !choice.operand(0).is_dimension()) continue;
      const Expr holds = side == 1 ? ~choice.operand(0) : choice.operand(0);
      add_requirement(is_host_dimension(holds) ? holds : equal(read(holds), 1), failing.message(),
                      {});
      return choice.operand(3 - side);
    }
    return choice;
  });
  for (const Expr& failing : collect(result, ir::ScalarOp::kFail)) {
    throw Error(ErrorCode::kFailedCheck, failing.message());
  }
  return result;
}

std::optional<std::vector<Expr>> Builder::known_elements(const Tensor& tensor) {
  const std::optional<int64_t> count = ir::element_count(tensor.shape()).as_integer();
  if (!count || *count > kMostKnownElements) return std::nullopt;
  std::vector<Expr> elements;
  for (int64_t position = 0; position < *count; ++position) {
    const Expr element = resolver_.resolve(tensor(ir::unflatten_index(tensor.shape(), position)));
    if (!element) return std::nullopt;
    elements.push_back(hoist_checks(element));
  }
  return elements;
}

Expr Builder::resolve_loads(const Expr& value) {
  PLAIT_ASSERT(value.variables() == 0);
  return rewrite(value, ir::ScalarOp::kLoad, [&](const Expr& load) {
    const Expr known = resolver_.resolve(load);
    return known ? known : load;
  });
}

Expr Builder::read(const Expr& value, ir::Interval bounds, int64_t typical) {
  Expr element = resolve_loads(value);
  if (!element.contains(ir::ScalarOp::kLoad)) {
    element = to_dimension(hoist_checks(element));
    if (is_host_dimension(element)) return element;
  }
  if (bounds.min == bounds.max) return bounds.min;

  if (element.is(ir::ScalarOp::kCast) && element.type() == ElementType::kI64) {
    element = Expr(element.operand(0));
  }
  const bool is_plain = element.is(ir::ScalarOp::kLoad) && !is_float(element.type()) &&
                        std::ranges::all_of(element.operands(), is_host_dimension);
  // One read serves i and i + 1, and so their difference stays known.
  int64_t offset = 0;
  const bool is_free = bounds.min == kAnyInteger.min && bounds.max == kAnyInteger.max;
  if (is_plain) element = resolver_.origin_of(element, is_free ? &offset : nullptr);
  const ir::Interval possible = cast(ElementType::kI64, element).interval();
  if (possible.min < possible.max && possible.min < bounds.max && bounds.min < possible.max) {
    bounds = {std::max(bounds.min, possible.min), std::min(bounds.max, possible.max)};
  }
  if (const auto known = reads_.find(element); known != reads_.end()) {
    const ir::Op& op = function_.ops[known->second];
    if (op.kind == ir::OpKind::kRead && op.defines[0].interval().min == bounds.min &&
        op.defines[0].interval().max == bounds.max) {
      return op.defines[0] + offset;
    }
  }
  const Expr load =
      is_plain ? element
               : compute({}, [&](const Index&) { return cast(ElementType::kI64, element); })({});
  const std::string hint = function_.ops[load.id()].name;
  Expr symbol = new_symbol(hint.empty() ? "value" : hint, bounds, typical);
  reads_[element] = add({.kind = ir::OpKind::kRead, .body = load, .defines = {symbol}}).id();
  return symbol + offset;
}

std::vector<Tensor> Builder::add_call(ir::Op call, const Values& arguments,
                                      std::span<const ir::TensorType> results) {
  call.kind = ir::OpKind::kCall;
  call.details = arguments.dimensions;
  for (const Tensor& tensor : arguments.tensors) call.call.tensors.push_back(tensor.id());
  add(std::move(call));
  std::vector<Tensor> tensors;
  for (const ir::TensorType& type : results) {
    tensors.push_back(add({.kind = ir::OpKind::kResult, .type = type}));
  }
  return tensors;
}

std::vector<Tensor> Builder::call(std::string callee, const Values& arguments,
                                  std::vector<Expr> dimensions,
                                  std::span<const ir::TensorType> results) {
  return add_call({.call = {.callee = std::move(callee)}, .defines = std::move(dimensions)},
                  arguments, results);
}

Tensor Builder::load(std::string global, const ir::TensorType& type) {
  return add_call({.call = {ir::Call::Form::kLoad, std::move(global)}}, {}, {&type, 1})[0];
}

void Builder::store(std::string global, const Tensor& tensor) {
  add_call({.call = {ir::Call::Form::kStore, std::move(global)}}, {.tensors = {tensor}}, {});
}

void Builder::add_output(std::string name, const Tensor& tensor) {
  function_.outputs.push_back({std::move(name), tensor.id()});
}

void Builder::finish(ir::Program& program) {
  function_.tidy();
  program.functions.push_back(std::move(function_));
  std::ranges::move(blocks_, std::back_inserter(program.functions));
}

}  // namespace plait::compiler::compose
