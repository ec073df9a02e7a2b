#include "compiler/ir/expr_parser.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {
namespace {

template <typename Map>
std::string suggest_key(std::string_view word, const Map& map) {
  std::vector<std::string> keys;
  for (const auto& entry : map) keys.emplace_back(entry.first);
  std::ranges::sort(keys);
  // Any name this short is near to any other.
  return word.size() > 2 ? suggestion(word, keys) : "";
}

bool is_name(const Token& token) {
  return token.kind == TokenKind::kString ||
         (token.kind == TokenKind::kWord && !syntax::is_keyword(token.text));
}

// Quotes are no part of a name: %"x" is %x.
std::string plain_spelling(const Token& value) {
  if (value.name.empty()) return std::string(value.text);
  const size_t mark = value.text.ends_with('"') ? value.text.npos : value.text.rfind('\'');
  return syntax::spell_value(value.name)
      .append(mark == value.text.npos ? "" : value.text.substr(mark));
}

}  // namespace

Expr ExprParser::read(std::optional<ElementType> type) { return typed(read_infix(), type); }

Expr ExprParser::read_extent() {
  const Token start = lexer_.peek();
  Expr extent = read(ElementType::kI64);
  if (extent.type() != ElementType::kI64 || !extent.is_dimension()) {
    lexer_.reject_at(start, "an extent must be an i64 of constants and symbols");
  }
  return extent;
}

Expr ExprParser::read_definition() { return read_definition_up_to(kDefaultMaxExtent); }

Expr ExprParser::read_definition_up_to(int64_t most) {
  Lexer ahead = lexer_;
  const Token next = ahead.take();
  if (is_new_name(next) && !ahead.sees("("))
    bind(next.name, symbol({.name = next.name, .max = most}));
  return read_extent();
}

TensorType ExprParser::read_type() { return read_type_with(&ExprParser::read_extent); }
TensorType ExprParser::read_defining_type() { return read_type_with(&ExprParser::read_definition); }

TensorType ExprParser::read_type_with(Expr (ExprParser::*read_one)()) {
  TensorType type = {.element = read_element_type()};
  lexer_.expect("[");
  lexer_.read_list("]", [&] {
    check_room_for_axis(type.shape.size());
    type.shape.push_back((this->*read_one)());
  });
  return type;
}

void ExprParser::check_room_for_axis(size_t count) const {
  if (count >= kMaxAxes) lexer_.reject_at(lexer_.peek(), "an op has at most {} axes", kMaxAxes);
}

ElementType ExprParser::read_element_type() {
  const std::optional<ElementType> type = parse_element_type(lexer_.peek().text);
  if (!type) lexer_.reject_expected("an element type, such as f32");
  lexer_.take();
  return *type;
}

std::optional<syntax::Literal> ExprParser::read_literal() {
  if (lexer_.peek().kind != TokenKind::kNumber && !lexer_.sees("inf") && !lexer_.sees("nan") &&
      !lexer_.sees("true") && !lexer_.sees("false")) {
    return std::nullopt;
  }
  if (lexer_.peek().text.starts_with("0x")) lexer_.reject_expected("a decimal number");
  syntax::Literal literal = {.text = lexer_.take().text};
  if (literal.text == "nan" && lexer_.accept("(")) {
    if (!lexer_.peek().text.starts_with("0x")) lexer_.reject_expected("hexadecimal bits");
    literal.text = lexer_.take().text;
    lexer_.expect(")");
  }
  return literal;
}

Token ExprParser::read_name(std::string_view what) {
  if (!is_name(lexer_.peek())) lexer_.reject_expected(what);
  return lexer_.take();
}

void ExprParser::bind(const std::string& name, const Expr& meaning) {
  names_[name].push_back(meaning);
}

void ExprParser::unbind(const std::string& name) {
  std::vector<Expr>& meanings = names_.at(name);
  meanings.pop_back();
  if (meanings.empty()) names_.erase(name);
}

bool ExprParser::is_new_name(const Token& token) const {
  return is_name(token) && !is_bound(token.name);
}

void ExprParser::define_value(const Token& token, ValueId value) {
  if (!values_.try_emplace(plain_spelling(token), value).second) {
    lexer_.reject_at(token, "{} is already defined", printable(token.text));
  }
}

ValueId ExprParser::find_value(const Token& token) const {
  const auto found = values_.find(plain_spelling(token));
  if (found == values_.end()) {
    lexer_.reject_at(token, "{} is not defined{}", printable(token.text),
                     suggest_key(token.text, values_));
  }
  return found->second;
}

ExprParser::Operand ExprParser::read_infix(syntax::Precedence least) {
  Operand left = read_prefix();
  while (true) {
    const Token& next = lexer_.peek();
    // A value's token never starts the text, since an operand came before it.
    if (next.kind == TokenKind::kValue && syntax::is_value_letter(*(next.text.data() - 1))) {
      lexer_.reject_at(next, "write a space after % for a remainder");
    }
    const auto* form = std::ranges::find(syntax::kInfixes, next.text, &syntax::Infix::spelling);
    if (form == std::end(syntax::kInfixes) || form->precedence < least) return left;
    const Token token = lexer_.take();
    Operand pair[] = {left, read_infix(syntax::tighter_than(form->precedence))};
    if (form->swapped) std::swap(pair[0], pair[1]);
    left.expr = build(token, form->op, pair);
    if (form->negated) left.expr = ~left.expr;
  }
}

ExprParser::Operand ExprParser::read_prefix() {
  if (++nesting_ > limits::kTextNesting) {
    lexer_.reject_at(lexer_.peek(), "nested more than {} deep; name a part with let",
                     limits::kTextNesting);
  }
  Operand result;
  if (lexer_.sees("-") || lexer_.sees("~")) {
    const ScalarOp op = lexer_.sees("-") ? ScalarOp::kNegate : ScalarOp::kNot;
    Token token = lexer_.take();
    result = read_prefix();
    if (op == ScalarOp::kNegate && !result.expr) {
      result.literal.negative = !result.literal.negative;
    } else {
      result.expr = build(token, op, {&result, 1});
    }
    result.start = std::move(token);
  } else {
    result = read_atom();
  }
  --nesting_;
  return result;
}

ExprParser::Operand ExprParser::read_atom() {
  Operand result = {.start = lexer_.peek()};
  if (const auto literal = read_literal()) {
    result.literal = *literal;
  } else if (lexer_.accept("(")) {
    result = read_infix();
    lexer_.expect(")");
  } else if (lexer_.sees("let")) {
    result.expr = read_bindings();
  } else if (lexer_.accept("acc")) {
    if (!accumulator_) lexer_.reject_at(result.start, "acc can only follow a reduction's \"then\"");
    result.expr = accumulator_;
  } else if (result.start.kind == TokenKind::kValue) {
    result.expr = limited(result.start, read_load());
  } else {
    const Token name = read_name("an expression");
    result.expr = lexer_.accept("(") ? limited(name, read_call(name)) : look_up(name);
  }
  return result;
}

Expr ExprParser::read_bindings() {
  std::vector<std::string> bound;
  while (lexer_.accept("let")) {
    bound.push_back(read_name("a name").name);
    lexer_.expect("=");
    bind(bound.back(), read());
    lexer_.expect("in");
  }
  Expr result = read();
  for (const std::string& name : bound) unbind(name);
  return result;
}

Expr ExprParser::read_load() {
  const Token token = lexer_.take();
  const ValueId value = find_value(token);
  lexer_.expect("[");
  std::vector<Expr> indices;
  lexer_.read_list("]", [&] { indices.push_back(read(ElementType::kI64)); });
  const int rank = function_.ops[value].type.rank();
  if (indices.size() != rank) {
    lexer_.reject_at(token, "{} has {} axes, not {}", printable(token.text), rank, indices.size());
  }
  return lexer_.at(token, [&] { return function_.load(value, std::move(indices)); });
}

Expr ExprParser::read_call(const Token& name) {
  if (const auto type = parse_element_type(name.text)) return read_conversion(*type);
  const auto* info = std::ranges::find(kScalarOps, name.text, &ScalarOpInfo::name);
  const bool known = info != std::end(kScalarOps);
  if (known && (info->op == ScalarOp::kFail || info->op == ScalarOp::kBitcast)) {
    const ElementType type = read_element_type();
    lexer_.expect(",");
    Expr result = info->op == ScalarOp::kFail
                      ? failure(type, lexer_.expect(TokenKind::kString, "a message").name)
                      : read();
    lexer_.expect(")");
    return lexer_.at(name, [&] { return bitcast(type, result); });
  }
  if (known && info->op == ScalarOp::kCurrent) {
    if (!current_) lexer_.reject_at(name, "current can only be in an update");
    std::vector<Expr> indices;
    lexer_.read_list(")", [&] { indices.push_back(read(ElementType::kI64)); });
    return lexer_.at(name, [&] { return current(*current_, std::move(indices)); });
  }
  if (!known || info->typing == Typing::kSpecial) {
    std::vector<std::string> names;
    for (const ScalarOpInfo& other : kScalarOps) {
      if (other.typing != Typing::kSpecial) names.emplace_back(other.name);
    }
    lexer_.reject_at(name, "there is no operation {}{}", quote(name.name),
                     suggestion(name.name, names));
  }
  std::vector<Operand> operands;
  lexer_.read_list(")", [&] { operands.push_back(read_infix()); });
  return build(name, info->op, operands);
}

Expr ExprParser::read_conversion(ElementType type) {
  const Operand operand = read_infix();
  lexer_.expect(")");
  return cast(type, typed(operand, type));
}

Expr ExprParser::look_up(const Token& name) const {
  const auto found = names_.find(name.name);
  if (found == names_.end()) {
    lexer_.reject_at(name, "{} is not an axis, a symbol or a binding{}", quote(name.name),
                     suggest_key(name.name, names_));
  }
  // Quotes mark a symbol, even one that a binding hides.
  return name.kind == TokenKind::kString ? found->second.front() : found->second.back();
}

Expr ExprParser::typed(const Operand& operand, std::optional<ElementType> type) const {
  if (operand.expr) return operand.expr;
  if (!type) type = operand.literal.default_type();
  std::byte element[sizeof(Scalar)];
  lexer_.at(operand.start, [&] { operand.literal.store(*type, element); });
  return constant(*type, load_scalar(*type, element));
}

Expr ExprParser::build(const Token& token, ScalarOp op, std::span<const Operand> operands) const {
  const size_t first_peer = info_of(op).typing == Typing::kChoice ? 1 : 0;
  std::optional<ElementType> type;
  for (size_t i = first_peer; i < operands.size(); ++i) {
    if (!type && operands[i].expr) type = operands[i].expr.type();
  }
  for (size_t i = first_peer; i < operands.size() && !type; ++i) {
    if (is_float(operands[i].literal.default_type())) type = ElementType::kF32;
  }
  std::vector<Expr> exprs;
  for (size_t i = 0; i < operands.size(); ++i) {
    exprs.push_back(typed(operands[i], i < first_peer ? ElementType::kBool : type));
  }
  return limited(token, lexer_.at(token, [&] { return apply(op, std::move(exprs)); }));
}

Expr ExprParser::limited(const Token& token, Expr expr) const {
  if (expr.depth() > kMaxExprDepth) {
    lexer_.reject_at(token, "the expression is more than {} operations deep", kMaxExprDepth);
  }
  return expr;
}

}  // namespace plait::ir
