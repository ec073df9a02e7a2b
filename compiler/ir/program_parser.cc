#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/text.h"
#include "compiler/ir/constant_parser.h"
#include "compiler/ir/control.h"
#include "compiler/ir/effects.h"
#include "compiler/ir/expr_parser.h"
#include "compiler/ir/function_parser.h"
#include "compiler/ir/lexer.h"
#include "compiler/ir/sharding_text.h"
#include "compiler/ir/text.h"

namespace plait::ir {
namespace {

class ProgramParser {
 public:
  ProgramParser(std::string_view text, const std::string& path)
      : lexer_(text, path), constants_(lexer_, path) {}

  Program read() && {
    while (program_.functions.empty() || lexer_.peek().kind != TokenKind::kEnd) {
      if (lexer_.accept("metadata")) {
        add_metadata();
      } else if (lexer_.accept("global")) {
        add_global();
      } else {
        add_function();
      }
    }
    check_across_functions();
    return std::move(program_);
  }

 private:
  void add_metadata() {
    std::string key = lexer_.expect(TokenKind::kString, "a key, in quotes").name;
    lexer_.expect("=");
    program_.metadata.emplace_back(std::move(key),
                                   lexer_.expect(TokenKind::kString, "a value, in quotes").name);
  }

  void add_global() {
    const Function no_values;
    ExprParser exprs(lexer_, no_values);
    Global& global = program_.globals.emplace_back();
    global.name = global_names_.emplace_back(exprs.read_name("the global's name")).name;
    lexer_.expect("=");
    if (lexer_.accept("zeros")) {
      global.type = exprs.read_type();
    } else {
      if (!lexer_.accept("constant")) lexer_.reject_expected(R"("constant" or "zeros")");
      std::tie(global.type, global.data) = constants_.read(exprs);
    }
    if (!lexer_.accept("sharded")) return;
    global.sharding = read_sharding(lexer_);
    for (bool more = lexer_.accept("in"); more; more = lexer_.accept(","))
      global.pieces.push_back(exprs.read_name("a piece's name").name);
  }

  void add_function() {
    const Linkage linkage = lexer_.accept("private")    ? Linkage::kPrivate
                            : lexer_.accept("imported") ? Linkage::kImported
                                                        : Linkage::kExported;
    if (!lexer_.accept("function")) lexer_.reject_expected(R"("function", "global" or "metadata")");
    const Token name = lexer_.peek();
    program_.functions.push_back(
        read_function(lexer_, constants_, linkage, starts_.emplace_back()));
    if (!function_names_.insert(name.name).second) {
      lexer_.reject_at(name, "function {} is defined twice", quote(name.name));
    }
  }

  void check_across_functions() const {
    if (const std::optional<BadGlobal> bad = find_bad_global(program_))
      lexer_.reject_at(global_names_[bad->global], "{}", bad->rule);
    const Callees callees(program_);
    for (size_t index = 0; index < starts_.size(); ++index) {
      std::optional<Violation> violation = find_bad_call(program_.functions[index], callees);
      if (!violation) violation = find_bad_access(program_.functions[index], program_);
      if (violation) lexer_.reject_at(starts_[index][violation->op.value()], "{}", violation->rule);
    }
  }

  Lexer lexer_;
  ConstantParser constants_;
  Program program_;
  std::unordered_set<std::string> function_names_;
  // For messages: each global's name, and the first token of each op of each function.
  std::vector<Token> global_names_;
  std::vector<std::vector<Token>> starts_;
};

}  // namespace

Program parse_program(std::string_view text, const std::string& path) {
  return ProgramParser(text, path).read();
}

}  // namespace plait::ir
