// The arith dialect, and the ops of affine that only compute an index.
#include <algorithm>

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/mlir/scalar_ops.h"

namespace plait::compiler::mlir {
namespace {

using compose::is_nan;
using compose::like;
using ir::ScalarOp;
using Binary = std::function<Expr(const Expr&, const Expr&)>;

ElementType unsigned_type_for(ElementType type) {
  switch (size_of(type)) {
    case 1: return ElementType::kU8;
    case 2: return ElementType::kU16;
    case 4: return ElementType::kU32;
    default: return ElementType::kU64;
  }
}

Binary scalar_op(ScalarOp op) {
  return [op](const Expr& a, const Expr& b) { return ir::apply(op, {a, b}); };
}

Expr as_real(const Expr& x) { return is_storage_type(x.type()) ? cast(ElementType::kF32, x) : x; }

Formula on_floats(const Binary& binary) {
  return [=](const Operands& x) { return cast(x.type, binary(as_real(x[0]), as_real(x[1]))); };
}

Formula on_signed(const Binary& binary) {
  return [=](const Operands& x) { return wrap(x.type, binary(as_signed(x[0]), as_signed(x[1]))); };
}

// Indices that cannot be negative stay i64, which the simplifier follows.
Expr apply_unsigned(const Binary& binary, const Expr& a, const Expr& b) {
  const bool is_natural =
      a.type() == ElementType::kI64 && a.interval().min >= 0 && b.interval().min >= 0;
  return is_natural ? binary(a, b) : binary(as_unsigned(a), as_unsigned(b));
}

Formula on_unsigned(const Binary& binary) {
  return [=](const Operands& x) { return wrap(x.type, apply_unsigned(binary, x[0], x[1])); };
}

Formula on_bits(ScalarOp op) {
  return [=](const Operands& x) {
    return is_storage_type(x.type) ? on_signed(scalar_op(op))(x) : ir::apply(op, {x[0], x[1]});
  };
}

Formula dividing(const Formula& formula) {
  return [=](const Operands& x) {
    const Expr divisor = as_signed(x[1]);
    return x.translator.checked(~equal(divisor, like(divisor, 0)), formula(x),
                                "integer division by zero");
  };
}

// The VM cannot divide ui64, but it can divide half of the dividend, which is then off by at
// most 1.
Expr quotient_of_integers(const Expr& a, const Expr& b) {
  if (a.type() != ElementType::kU64 || !a.is_dimension() || !b.is_dimension()) return a / b;
  const Expr half = cast(ElementType::kI64, compose::shifted_down(a, 1));
  const Expr divisor = cast(ElementType::kI64, b);
  const Expr guess = cast(a.type(), select(less(divisor, 0), 0, half / divisor)) * like(a, 2);
  return guess + cast(a.type(), less_equal(b, a - guess * b));
}

Expr remainder_of_integers(const Expr& a, const Expr& b) {
  if (a.type() == ElementType::kU64) return a - quotient_of_integers(a, b) * b;
  return ir::apply(ScalarOp::kRem, {a, b});
}

Expr rounded_quotient(const Expr& a, const Expr& b, bool up) {
  const Expr zero = like(a, 0);
  if (a.type() == ElementType::kI64 && b.interval().min > 0 && !up) return floor_div(a, b);
  const Expr is_inexact = ~equal(remainder_of_integers(a, b), zero);
  const Expr is_positive = equal(less(a, zero), less(b, zero));
  const Expr quotient = quotient_of_integers(a, b);
  return up ? quotient + cast(a.type(), is_inexact & is_positive)
            : quotient - cast(a.type(), is_inexact & ~is_positive);
}

Expr compare_integers(const Operands& x) {
  enum Predicate : uint8_t { kEqual, kUnequal, kFirstSigned, kFirstUnsigned = 6 };
  const int64_t predicate = attribute_of(x.op, "predicate").number;
  if (predicate < kFirstSigned) {
    const Expr same = equal(as_signed(x[0]), as_signed(x[1]));
    return predicate == kEqual ? same : ~same;
  }
  // Both groups go <, <=, >, >=.
  const int64_t relation = (predicate - kFirstSigned) % 4;
  const Binary compare = scalar_op(relation % 2 == 0 ? ScalarOp::kLess : ScalarOp::kLessEqual);
  const Expr& a = x[relation / 2];
  const Expr& b = x[1 - relation / 2];
  return predicate < kFirstUnsigned ? compare(as_signed(a), as_signed(b))
                                    : apply_unsigned(compare, a, b);
}

Expr compare_floats(const Operands& x) {
  const Expr a = as_real(x[0]);
  const Expr b = as_real(x[1]);
  const Expr differ = less(a, b) | less(b, a);
  const Expr unordered = is_nan(a) | is_nan(b);
  // false, oeq, ogt, oge, olt, ole, one, ord; ueq, ugt, uge, ult, ule, une, uno, true.
  const Expr by_predicate[] = {ir::boolean(false),
                               equal(a, b),
                               less(b, a),
                               less_equal(b, a),
                               less(a, b),
                               less_equal(a, b),
                               differ,
                               ~unordered,
                               ~differ,
                               ~less_equal(a, b),
                               ~less(a, b),
                               ~less_equal(b, a),
                               ~less(b, a),
                               ~equal(a, b),
                               unordered,
                               ir::boolean(true)};
  return by_predicate[attribute_of(x.op, "predicate").number & 15];
}

// The upper half of a product of unsigned integers.
Expr upper_product(const Expr& a, const Expr& b, int width) {
  const auto down = compose::shifted_down;
  if (width < 64) return down(cast(ElementType::kU64, a) * cast(ElementType::kU64, b), width);
  const auto low = [](const Expr& x) { return x & like(x, UINT32_MAX); };
  const Expr first = down(a, 32) * low(b) + down(low(a) * low(b), 32);
  const Expr second = low(a) * down(b, 32) + low(first);
  return down(a, 32) * down(b, 32) + down(first, 32) + down(second, 32);
}

Expr extended_product(const Operands& x, bool has_sign) {
  const Expr a = as_signed(x[0]);
  const Expr b = as_signed(x[1]);
  if (x.result == 0) return wrap(x.type, a * b);
  const Expr upper =
      cast(a.type(), upper_product(as_unsigned(x[0]), as_unsigned(x[1]), bit_width_of(x.type)));
  const Expr zero = like(a, 0);
  const Expr excess = select(less(a, zero), b, zero) + select(less(b, zero), a, zero);
  return wrap(x.type, has_sign ? upper - excess : upper);
}

Expr extended_sum(const Operands& x) {
  const Expr sum = wrap(x[0].type(), as_unsigned(x[0]) + as_unsigned(x[1]));
  return x.result == 0 ? sum : less(as_unsigned(sum), as_unsigned(x[0]));
}

Expr truncate_float(const Operands& x) {
  if (const Attribute* mode = x.op.find("roundingmode"); mode != nullptr && mode->number != 0) {
    fail(ErrorCode::kUnsupported, "only the rounding mode to_nearest_even is supported");
  }
  return cast(x.type, x[0]);
}

Rule affine_rule(ScalarOp combine) {
  return [=](Translator& t, const Operation& op) -> Results {
    const std::vector<Expr> all = t.apply(attribute_of(op, "map").map, t.scalars(op.operands));
    if (all.empty()) reject("the map has no result");
    Expr result = all[0];
    for (const Expr& next : compose::from(all, 1)) result = ir::apply(combine, {result, next});
    return {result};
  };
}

}  // namespace

Rule elementwise(Formula formula) {
  return [formula = std::move(formula)](Translator& t, const Operation& op) {
    std::optional<Shape> shape;
    for (const ValueId operand : op.operands) {
      if (!t.source.type_of(operand).is_tensor) continue;
      const Shape& own = t.tensor(operand).shape();
      shape = shape ? t.agree(*shape, own) : own;
    }
    Results results;
    for (const ValueId result : op.results) {
      const auto element = [&](const Index& i) {
        std::vector<Expr> list;
        for (const ValueId id : op.operands) {
          list.push_back(t.source.type_of(id).is_tensor ? t.tensor(id)(i) : t.scalar(id));
        }
        return formula({t, op, list, results.size(), element_of(t.source.type_of(result))});
      };
      results.push_back(shape ? Value(t.builder.compute(*shape, element)) : element({}));
    }
    return results;
  };
}

Expr as_signed(const Expr& x) {
  if (x.type() == ElementType::kBool) return -cast(ElementType::kI8, x);
  return is_storage_type(x.type()) ? cast(ElementType::kI8, x) : x;
}

Expr as_unsigned(const Expr& x) {
  if (!is_storage_type(x.type())) return cast(unsigned_type_for(x.type()), x);
  return cast(ElementType::kU8, x) &
         ir::integer(ElementType::kU8, (1 << bit_width_of(x.type())) - 1);
}

Expr wrap(ElementType type, const Expr& x) {
  if (type != ElementType::kBool || x.type() == type) return cast(type, x);
  return cast(type, x & like(x, 1));
}

Expr bits_of(const Expr& x) {
  return is_float(x.type()) ? bitcast(unsigned_type_for(x.type()), x) : as_unsigned(x);
}

Expr from_bits(ElementType type, const Expr& bits) {
  return is_float(type) ? bitcast(type, cast(unsigned_type_for(type), bits)) : wrap(type, bits);
}

Expr extreme_number(ScalarOp op, const Expr& a, const Expr& b) {
  return select(is_nan(a), b, select(is_nan(b), a, ir::apply(op, {a, b})));
}

void add_arith_rules(Rules& rules) {
  using enum ScalarOp;
  const auto add = [&](std::string_view name, Formula formula) {
    rules[fmt::format("arith.{}", name)] = elementwise(std::move(formula));
  };
  add("addf", on_floats(scalar_op(kAdd)));
  add("subf", on_floats(scalar_op(kSub)));
  add("mulf", on_floats(scalar_op(kMul)));
  add("divf", on_floats(scalar_op(kDiv)));
  add("remf", on_floats(compose::truncated_remainder));
  add("minimumf", on_floats(scalar_op(kMin)));
  add("maximumf", on_floats(scalar_op(kMax)));
  add("minnumf", on_floats(std::bind_front(extreme_number, kMin)));
  add("maxnumf", on_floats(std::bind_front(extreme_number, kMax)));
  add("negf", [](const Operands& x) { return cast(x.type, -as_real(x[0])); });

  add("addi", on_signed(scalar_op(kAdd)));
  add("subi", on_signed(scalar_op(kSub)));
  add("muli", on_signed(scalar_op(kMul)));
  add("minsi", on_signed(scalar_op(kMin)));
  add("maxsi", on_signed(scalar_op(kMax)));
  add("minui", on_unsigned(scalar_op(kMin)));
  add("maxui", on_unsigned(scalar_op(kMax)));
  add("shli", on_signed(scalar_op(kShiftLeft)));
  add("shrsi", on_signed(scalar_op(kShiftRight)));
  add("shrui", on_unsigned(scalar_op(kShiftRight)));
  add("andi", on_bits(kAnd));
  add("ori", on_bits(kOr));
  add("xori", on_bits(kXor));
  const Binary ceiling = [](const Expr& a, const Expr& b) { return rounded_quotient(a, b, true); };
  const Binary flooring = [](const Expr& a, const Expr& b) {
    return rounded_quotient(a, b, false);
  };
  add("divsi", dividing(on_signed(quotient_of_integers)));
  add("divui", dividing(on_unsigned(quotient_of_integers)));
  add("remsi", dividing(on_signed(remainder_of_integers)));
  add("remui", dividing(on_unsigned(remainder_of_integers)));
  add("ceildivsi", dividing(on_signed(ceiling)));
  add("ceildivui", dividing(on_unsigned(ceiling)));
  add("floordivsi", dividing(on_signed(flooring)));
  add("addui_extended", extended_sum);
  add("mulsi_extended", [](const Operands& x) { return extended_product(x, true); });
  add("mului_extended", [](const Operands& x) { return extended_product(x, false); });

  add("cmpi", compare_integers);
  add("cmpf", compare_floats);
  add("select", [](const Operands& x) { return select(x[0], x[1], x[2]); });

  for (const char* name : {"extsi", "trunci", "index_cast", "sitofp"}) {
    add(name, [](const Operands& x) { return wrap(x.type, as_signed(x[0])); });
  }
  for (const char* name : {"extui", "index_castui", "uitofp"}) {
    add(name, [](const Operands& x) {
      return wrap(x.type, x[0].type() == ElementType::kBool ? x[0] : as_unsigned(x[0]));
    });
  }
  add("extf", [](const Operands& x) { return cast(x.type, x[0]); });
  add("truncf", truncate_float);
  add("fptosi", [](const Operands& x) {
    return wrap(x.type, cast(x.type == ElementType::kBool ? ElementType::kI8 : x.type, x[0]));
  });
  add("fptoui",
      [](const Operands& x) { return wrap(x.type, cast(unsigned_type_for(x.type), x[0])); });
  add("bitcast", [](const Operands& x) { return from_bits(x.type, bits_of(x[0])); });
  rules["tensor.bitcast"] = rules["arith.bitcast"];

  rules["arith.constant"] = [](Translator& t, const Operation& op) -> Results {
    return {t.constant(t.source.type_of(op.results[0]), attribute_of(op, "value"))};
  };
  rules["affine.apply"] = rules["affine.min"] = affine_rule(kMin);
  rules["affine.max"] = affine_rule(kMax);
}

}  // namespace plait::compiler::mlir
