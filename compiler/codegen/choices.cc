#include "compiler/codegen/choices.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

// Spells out ops with their values and symbols numbered in order of appearance. Keys are made from
// text, because that is stable from release to release, as the hashes of expressions are not.
class NamelessText {
 public:
  explicit NamelessText(const ir::Function& function) : function_(function) {}

  void add(ir::ValueId value) {
    ir::Op op = function_.ops[value];
    number_of(value);
    for (const ir::ValueId operand : op.operands()) number_of(operand);
    if (op.reduction) text_ += fmt::format(" reduce {}", static_cast<int>(op.reduction->combiner));
    if (op.update) text_ += fmt::format(" update {}", op.update->parallel.size());
    if (op.sort) text_ += op.sort->descending ? " descending" : " ascending";
    op.renumber([&](ir::ValueId operand) { return number_of(operand); });
    op.transform_all([&](const ir::Expr& expr) {
      add(expr);
      return expr;
    });
  }

  const std::string& text() const { return text_; }

 private:
  int number_of(ir::ValueId value) {
    const auto [entry, is_new] = numbers_.emplace(value, numbers_.size());
    if (is_new) {
      const ir::Op& op = function_.ops[value];
      text_ += fmt::format("\n{}{}", op.is_constant() ? "constant " : "", name_of(op.type.element));
      for (const ir::Expr& extent : op.type.shape) add(extent);
    }
    return entry->second;
  }

  void add(const ir::Expr& expr) {
    // The message of a check names a node.
    const ir::Expr quiet = rewrite(expr, ir::ScalarOp::kFail, [](const ir::Expr& failure) {
      return ir::failure(failure.type(), "");
    });
    const auto renamed = [&](const ir::Expr& symbol) {
      ir::Expr& known = symbols_[symbol];
      if (!known) {
        ir::Symbol copy = symbol.symbol();
        copy.name = fmt::format("s{}_{}_{}_{}", symbols_.size(), copy.min, copy.max, copy.typical);
        known = ir::symbol(std::move(copy));
      }
      return known;
    };
    const std::string text = ir::to_string(rewrite(quiet, ir::ScalarOp::kSymbol, renamed));
    text_ += "; " + text;
  }

  const ir::Function& function_;
  std::map<ir::ValueId, int> numbers_;
  ir::ExprMap<ir::Expr> symbols_;
  std::string text_;
};

}  // namespace

bool Choice::allows(int64_t value) const {
  return is_range ? legal.front() <= value && value <= legal.back()
                  : std::ranges::binary_search(legal, value);
}

std::string Choice::legal_values() const {
  return fmt::to_string(fmt::join(legal, is_range ? ".." : ", "));
}

std::string Site::key() const {
  NamelessText nameless(function);
  for (const ir::ValueId value : ops) nameless.add(value);
  const std::string text = std::string(step) + nameless.text();
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

int Choices::among(std::string_view name, int usual, std::vector<int64_t> legal) {
  legal.push_back(usual);
  std::ranges::sort(legal);
  legal.erase(std::ranges::unique(legal).begin(), legal.end());
  return static_cast<int>(decide({std::string(name), usual, std::move(legal)}));
}

int64_t Choices::within(std::string_view name, int64_t usual, int64_t least, int64_t most) {
  return decide({std::string(name),
                 usual,
                 {std::min(least, usual), std::max(most, usual)},
                 /*is_range=*/true});
}

int64_t Choices::decide(Choice choice) {
  if (const int times = ++times_asked_[choice.name]; times > 1)
    choice.name += fmt::format(".{}", times);
  if (choice.legal.front() == choice.legal.back()) return choice.usual;
  const int64_t wanted = policy_ ? policy_(choice) : choice.usual;
  const int64_t value = choice.allows(wanted) ? wanted : choice.usual;
  made_.emplace_back(std::move(choice), value);
  return value;
}

std::vector<std::string> Choices::describe() const {
  std::vector<std::string> lines;
  for (const auto& [choice, value] : made_) {
    lines.push_back(
        fmt::format("{}={} of {}{}", choice.name, value, choice.legal_values(),
                    value == choice.usual ? "" : fmt::format("; usually {}", choice.usual)));
  }
  return lines;
}

}  // namespace plait::compiler
