// Reads the expressions and the types of one function.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/ir/lexer.h"
#include "compiler/ir/program.h"
#include "compiler/ir/syntax.h"

namespace plait::ir {

class ExprParser {
 public:
  ExprParser(Lexer& lexer, const Function& function) : lexer_(lexer), function_(function) {}

  // A number that stands alone gets `type`.
  Expr read(std::optional<ElementType> type = std::nullopt);
  Expr read_extent();
  TensorType read_type();
  // The same two, but an extent that is a new name defines a symbol with the default bounds.
  Expr read_definition();
  TensorType read_defining_type();
  // Or with `most` as its upper one.
  Expr read_definition_up_to(int64_t most);
  // Throws if an op that has this many axes can have no more.
  void check_room_for_axis(size_t count) const;
  // If one comes next.
  std::optional<syntax::Literal> read_literal();
  // A word that is no keyword, or a string.
  Token read_name(std::string_view what);

  // A name hides an earlier one, until it is unbound.
  void bind(const std::string& name, const Expr& meaning);
  void unbind(const std::string& name);
  bool is_bound(const std::string& name) const { return names_.contains(name); }
  // Whether it is a name, and means nothing yet.
  bool is_new_name(const Token& token) const;

  // These take a TokenKind::kValue.
  void define_value(const Token& token, ValueId value);
  ValueId find_value(const Token& token) const;

  // What `acc` means, if anything.
  void set_accumulator(const Expr& accumulator) { accumulator_ = accumulator; }
  // The type of `current(…)`, where that means anything.
  void set_current(std::optional<ElementType> type) { current_ = type; }

 private:
  // An expression, or a literal that will take its type from where it is used.
  struct Operand {
    Token start;
    Expr expr;
    syntax::Literal literal;
  };

  ElementType read_element_type();
  TensorType read_type_with(Expr (ExprParser::*read_one)());
  Operand read_infix(syntax::Precedence least = syntax::Precedence::kLet);
  Operand read_prefix();
  Operand read_atom();
  Expr read_bindings();
  Expr read_load();
  Expr read_call(const Token& name);
  Expr read_conversion(ElementType type);
  Expr look_up(const Token& name) const;

  Expr typed(const Operand& operand, std::optional<ElementType> type) const;
  Expr build(const Token& token, ScalarOp op, std::span<const Operand> operands) const;
  Expr limited(const Token& token, Expr expr) const;

  Lexer& lexer_;
  const Function& function_;
  std::unordered_map<std::string, std::vector<Expr>> names_;
  std::unordered_map<std::string, ValueId> values_;
  Expr accumulator_;
  std::optional<ElementType> current_;
  int nesting_ = 0;
};

}  // namespace plait::ir
