#include "compiler/ir/function_parser.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "compiler/ir/collective.h"
#include "compiler/ir/draw.h"
#include "compiler/ir/expr_parser.h"
#include "compiler/ir/sharding_text.h"
#include "compiler/ir/syntax.h"
#include "compiler/ir/text.h"
#include "compiler/ir/update.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {
namespace {

class FunctionParser {
 public:
  FunctionParser(Lexer& lexer, ConstantParser& constants, std::vector<Token>& starts)
      : lexer_(lexer), constants_(constants), exprs_(lexer, function_), starts_(starts) {}

  Function read(Linkage linkage) && {
    function_.linkage = linkage;
    function_.name = exprs_.read_name("the function's name").name;
    lexer_.expect("{");
    while (!lexer_.sees("return")) {
      if (std::ssize(function_.ops) >= limits::kOps) {
        lexer_.reject_at(lexer_.peek(), "the function has more than the limit of {} ops",
                         limits::kOps);
      }
      if (lexer_.accept("symbol")) {
        read_symbol();
      } else if (lexer_.sees("arguments")) {
        if (!function_.arguments.empty())
          lexer_.reject_at(lexer_.peek(), "the function already has its arguments");
        lexer_.take();
        function_.arguments = read_definitions();
      } else if (lexer_.accept("dispatch")) {
        read_dispatch();
      } else if (lexer_.sees("store") || lexer_.sees("extend")) {
        read_change_of_global();
      } else {
        read_op(R"(an op, "symbol", "dispatch" or "return")");
      }
    }
    const Token end = lexer_.take();
    lexer_.read_list("}", [&] { read_output(); });
    if (const std::optional<Violation> violation = find_violation(function_)) {
      lexer_.reject_at(violation->op ? starts_[*violation->op] : end, "{}", violation->rule);
    }
    return std::move(function_);
  }

 private:
  int64_t read_signed(std::string_view what) {
    if (!lexer_.accept("-")) return lexer_.expect_integer(what);
    if (lexer_.peek().text != "9223372036854775808") return -lexer_.expect_integer(what);
    lexer_.take();
    return INT64_MIN;
  }

  void read_symbol() {
    const Token name = exprs_.read_name("the symbol's name");
    if (exprs_.is_bound(name.name)) {
      lexer_.reject_at(name, "symbol {} is already defined", quote(name.name));
    }
    Symbol result = {.name = name.name};
    if (lexer_.accept("in")) {
      result.min = read_signed("the least extent");
      lexer_.expect("..");
      if (lexer_.peek().kind == TokenKind::kNumber || lexer_.sees("-")) {
        result.max = read_signed("the greatest extent");
      }
      if (result.min > result.max) {
        lexer_.reject_at(name, "no extent is in {}..{}", result.min, result.max);
      }
    }
    result.typical = lexer_.accept("typical") ? read_signed("the typical extent")
                                              : syntax::default_typical(result);
    exprs_.bind(name.name, symbol(std::move(result)));
  }

  std::optional<int> read_device() {
    if (!lexer_.accept("on")) return std::nullopt;
    return static_cast<int>(lexer_.expect_integer("a device's number", INT32_MAX));
  }

  void read_dispatch() {
    const std::optional<int> device = read_device();
    lexer_.expect("{");
    while (!lexer_.accept("}")) {
      read_op(R"(an op or "}")");
      Op& op = function_.ops.back();
      if (!op.runs_on_device()) continue;
      op.dispatch = dispatches_;
      if (device && op.device.value_or(*device) != device) {
        lexer_.reject_at(starts_.back(), "is on device {}, but its dispatch is on {}", *op.device,
                         *device);
      }
      if (device) op.device = device;
    }
    ++dispatches_;
  }

  void read_op(std::string_view expected) {
    const Token start = lexer_.peek();
    const bool named = !lexer_.sees("require") && !lexer_.sees("read") && !lexer_.sees("call");
    Op op;
    if (named) {
      op.name = lexer_.expect(TokenKind::kValue, expected).name;
      lexer_.expect("=");
    }
    if (lexer_.accept("input")) {
      op.kind = OpKind::kInput;
      op.type = exprs_.read_defining_type();
      op.consumed = lexer_.accept("consumed");
    } else if (lexer_.accept("update")) {
      read_update(op);
    } else if (lexer_.accept("sort")) {
      read_sort(op);
    } else if (lexer_.accept("collective")) {
      read_collective(op);
    } else if (lexer_.accept("member")) {
      read_member(op);
    } else if (lexer_.accept("result")) {
      op.kind = OpKind::kResult;
      op.type = exprs_.read_defining_type();
    } else if (lexer_.accept("load")) {
      read_load(op, start);
    } else if (!named && lexer_.accept("read")) {
      read_element(op);
    } else if (!named && lexer_.accept("call")) {
      read_call(op);
    } else if (lexer_.accept("constant")) {
      read_constant(op);
    } else if (lexer_.accept("parameter")) {
      read_parameter(op);
    } else if (lexer_.sees("compute") || lexer_.sees("precomputed")) {
      op.precomputed = lexer_.take().text == "precomputed";
      read_computation(op);
    } else if (lexer_.accept("require")) {
      read_requirement(op);
    } else {
      lexer_.reject_expected(
          R"("input", "constant", "parameter", "compute", "precomputed", "update", "sort", )"
          R"("collective", "member", "result", "load" or "require")");
    }
    if (lexer_.accept("sharded")) op.sharding = read_sharding(lexer_);
    op.device = read_device();
    for (bool more = lexer_.accept("from"); more; more = lexer_.accept(",")) {
      op.sources.push_back(lexer_.expect(TokenKind::kString, "a source, in quotes").name);
    }
    starts_.push_back(start);
    const ValueId value = function_.add(std::move(op));
    if (named) exprs_.define_value(start, value);
  }

  std::vector<Expr> read_definitions(int64_t most = kDefaultMaxExtent) {
    std::vector<Expr> list = {exprs_.read_definition_up_to(most)};
    while (lexer_.accept(",")) list.push_back(exprs_.read_definition_up_to(most));
    return list;
  }

  void read_constant(Op& op) {
    op.kind = OpKind::kConstant;
    std::tie(op.type, op.data) = constants_.read(exprs_);
  }

  void read_parameter(Op& op) {
    op.kind = OpKind::kParameter;
    op.type = exprs_.read_type();
    op.parameter.name = lexer_.peek().kind == TokenKind::kString ? lexer_.take().name : op.name;
    if (lexer_.accept("in")) {
      op.parameter.scope = lexer_.expect(TokenKind::kString, "a scope, in quotes").name;
    }
  }

  // Binds the next variable.
  void add_axis(const Token& name, const Expr& extent, std::vector<std::string>& axes) {
    if (exprs_.is_bound(name.name)) {
      lexer_.reject_at(name, "{} already names an axis or a symbol", quote(name.name));
    }
    exprs_.bind(name.name, variable(static_cast<int>(axes.size()), extent));
    axes.push_back(name.name);
  }

  void drop_axes(std::vector<std::string>& axes, size_t kept) {
    for (; axes.size() > kept; axes.pop_back()) exprs_.unbind(axes.back());
  }

  void read_computation(Op& op) {
    op.type = exprs_.read_type();
    const Token open = lexer_.peek();
    lexer_.expect("(");
    std::vector<Token> names;
    lexer_.read_list(")", [&] { names.push_back(exprs_.read_name("a name for an axis")); });
    if (names.size() != op.type.shape.size()) {
      lexer_.reject_at(open, "{} has {} axes, not {}", to_string(op.type), op.type.rank(),
                       names.size());
    }
    std::vector<std::string> axes;
    for (const Token& name : names) add_axis(name, op.type.shape[axes.size()], axes);

    if (const std::optional<Combiner> combiner = coming_combiner()) {
      op.reduction = read_reduction(*combiner, op.type.element, axes);
      drop_axes(axes, names.size());
      op.body = accumulator(op.reduction->term.type());
      exprs_.set_accumulator(op.body);
    }
    if (!op.reduction || lexer_.accept("then")) op.body = exprs_.read(op.type.element);
    exprs_.set_accumulator({});
    drop_axes(axes, 0);
  }

  // `max(k < 4) …` reduces because `k` is new. Otherwise `max` and `min` are operations.
  std::optional<Combiner> coming_combiner() const {
    Lexer ahead = lexer_;
    const auto* found = std::ranges::find(syntax::kCombiners, ahead.take().text);
    if (found == std::end(syntax::kCombiners) || !ahead.accept("(")) return std::nullopt;
    const auto combiner = static_cast<Combiner>(found - syntax::kCombiners);
    if (combiner == Combiner::kSum || combiner == Combiner::kProduct || ahead.sees(")")) {
      return combiner;
    }
    const Token name = ahead.take();
    return exprs_.is_new_name(name) && ahead.sees("<") ? std::optional(combiner) : std::nullopt;
  }

  // (i < n, j < 4)
  Shape read_axes(std::vector<std::string>& axes) {
    Shape extents;
    lexer_.expect("(");
    lexer_.read_list(")", [&] {
      exprs_.check_room_for_axis(axes.size());
      const Token name = exprs_.read_name("a name for an axis");
      lexer_.expect("<");
      extents.push_back(exprs_.read_extent());
      add_axis(name, extents.back(), axes);
    });
    return extents;
  }

  Reduction read_reduction(Combiner combiner, ElementType type, std::vector<std::string>& axes) {
    lexer_.take();
    Reduction reduction = {combiner, read_axes(axes)};
    Lexer start = lexer_;
    reduction.term = exprs_.read();
    // Without "then", the term gives the elements, so a lone number has their type.
    if (!lexer_.sees("then") && reduction.term.is(ScalarOp::kConstant)) {
      lexer_ = std::move(start);
      reduction.term = exprs_.read(type);
    }
    return reduction;
  }

  void read_update(Op& op) {
    const ValueId destination = read_value();
    op.kind = OpKind::kUpdate;
    op.type = function_.ops[destination].type;
    Update update = {whole_of(destination, op.type)};
    std::vector<std::string> axes;
    if (lexer_.accept("parallel")) update.parallel = read_axes(axes);
    if (lexer_.accept("serial")) update.serial = read_axes(axes);
    exprs_.set_current(op.type.element);
    if (lexer_.accept("where")) update.condition = exprs_.read();
    lexer_.expect("set");
    lexer_.expect("[");
    lexer_.read_list("]", [&] { update.indices.push_back(exprs_.read(ElementType::kI64)); });
    lexer_.expect("=");
    op.body = exprs_.read(op.type.element);
    op.update = std::move(update);
    exprs_.set_current({});
    drop_axes(axes, 0);
  }

  void read_sort(Op& op) {
    op.kind = OpKind::kSort;
    op.type = exprs_.read_type();
    std::vector<std::string> axes;
    lexer_.expect("(");
    while (std::ssize(axes) + 1 < op.type.rank()) {
      add_axis(exprs_.read_name("a name for an axis"), op.type.shape[axes.size()], axes);
      lexer_.expect(",");
    }
    const Token name = exprs_.read_name("a name for an axis");
    lexer_.expect("<");
    Sort sort = {exprs_.read_extent()};
    add_axis(name, sort.length, axes);
    lexer_.expect(")");
    sort.descending = lexer_.accept("descending");
    if (!sort.descending) lexer_.expect("ascending");
    op.body = exprs_.read();
    op.sort = std::move(sort);
    drop_axes(axes, 0);
  }

  // The position of the next token among `names`.
  size_t read_choice(std::span<const std::string_view> names, TokenKind kind) {
    const auto found = std::ranges::find(names, lexer_.peek().name);
    if (found == names.end() || lexer_.peek().kind != kind)
      lexer_.reject_expected(fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
    lexer_.take();
    return found - names.begin();
  }

  ValueId read_value() { return exprs_.find_value(lexer_.expect(TokenKind::kValue, "a value")); }

  void read_collective(Op& op) {
    op.kind = OpKind::kCollective;
    Collective& collective = op.collective.emplace(Collective{});
    collective.kind = Collective::Kind(read_choice(kCollectiveNames, TokenKind::kString));
    if (collective.reduces())
      collective.combiner = Combiner(read_choice(syntax::kCombiners, TokenKind::kWord));
    lexer_.expect("[");
    lexer_.read_list("]", [&] { collective.sources.push_back(read_value()); });
    if (!collective.scatters()) return;
    lexer_.expect("rows");
    lexer_.expect("[");
    lexer_.read_list("]", [&] { op.details.push_back(exprs_.read_extent()); });
  }

  void read_member(Op& op) {
    op.kind = OpKind::kMember;
    op.type = exprs_.read_type();
    const auto place = static_cast<int>(lexer_.expect_integer("a member's place", INT32_MAX));
    lexer_.expect("of");
    op.member = {read_value(), place};
  }

  void read_requirement(Op& op) {
    op.kind = OpKind::kRequire;
    op.body = exprs_.read();
    lexer_.expect("else");
    op.message = lexer_.expect(TokenKind::kString, "a message, in quotes").name;
    while (lexer_.accept(",")) op.details.push_back(exprs_.read());
  }

  void read_element(Op& op) {
    op.kind = OpKind::kRead;
    op.defines = {exprs_.read_definition()};
    lexer_.expect("=");
    op.body = exprs_.read();
  }

  void read_call(Op& op) {
    op.kind = OpKind::kCall;
    op.call.callee = exprs_.read_name("a function's name").name;
    lexer_.expect("(");
    lexer_.read_list(")", [&] {
      if (lexer_.peek().kind != TokenKind::kValue)
        return op.details.push_back(exprs_.read_extent());
      op.call.tensors.push_back(exprs_.find_value(lexer_.take()));
    });
    if (lexer_.accept("while")) {
      op.call.form = Call::Form::kLoop;
      op.body = exprs_.read();
    } else if (lexer_.accept("if")) {
      op.call.form = Call::Form::kBranch;
      op.body = exprs_.read();
      lexer_.expect("else");
      op.call.otherwise = exprs_.read_name("a function's name").name;
    }
    if (!lexer_.accept("defines")) return;
    op.defines = is_draw(op) ? read_definitions(INT64_MAX) : read_definitions();
  }

  Op read_use_of_global(Call::Form form) {
    return {.kind = OpKind::kCall,
            .call = {.form = form, .callee = exprs_.read_name("a global's name").name}};
  }

  // One statement gives the load and its result.
  void read_load(Op& result, const Token& start) {
    Op load = read_use_of_global(Call::Form::kLoad);
    result.kind = OpKind::kResult;
    result.type = exprs_.read_defining_type();
    if (lexer_.accept("initially")) {
      lexer_.expect("[");
      lexer_.read_list("]", [&] { load.details.push_back(exprs_.read_extent()); });
    }
    starts_.push_back(start);
    function_.add(std::move(load));
  }

  void read_change_of_global() {
    const Token start = starts_.emplace_back(lexer_.take());
    Op op = read_use_of_global(start.text == "store" ? Call::Form::kStore : Call::Form::kExtend);
    if (op.is(Call::Form::kStore)) {
      lexer_.expect("=");
      op.call.tensors = {read_value()};
    } else {
      lexer_.expect("by");
      op.details = {exprs_.read_extent()};
    }
    function_.add(std::move(op));
  }

  void read_output() {
    if (function_.linkage == Linkage::kPrivate && lexer_.peek().kind != TokenKind::kValue) {
      return function_.returned_dimensions.push_back(exprs_.read_extent());
    }
    const Token token = lexer_.expect(TokenKind::kValue, R"(a value or "}")");
    const ValueId value = exprs_.find_value(token);
    function_.outputs.push_back(
        {lexer_.accept("as") ? exprs_.read_name("the output's name").name : token.name, value});
  }

  Lexer& lexer_;
  ConstantParser& constants_;
  Function function_;
  ExprParser exprs_;
  std::vector<Token>& starts_;
  int dispatches_ = 0;
};

}  // namespace

Function read_function(Lexer& lexer, ConstantParser& constants, Linkage linkage,
                       std::vector<Token>& starts) {
  return FunctionParser(lexer, constants, starts).read(linkage);
}

}  // namespace plait::ir
