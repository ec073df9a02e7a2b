#include "compiler/ir/sharding_text.h"

#include <fmt/format.h>

namespace plait::ir {
namespace {

template <typename Integer>
std::vector<Integer> read_integers(Lexer& lexer, std::string_view what) {
  std::vector<Integer> values;
  while (values.empty() || lexer.peek().kind == TokenKind::kNumber)
    values.push_back(static_cast<Integer>(lexer.expect_integer(what, INT32_MAX)));
  return values;
}

}  // namespace

Sharding read_sharding(Lexer& lexer) {
  Sharding sharding;
  lexer.expect("[");
  lexer.read_list("]", [&] {
    Sharding::Cut& cut = sharding.cuts.emplace_back();
    if (lexer.accept("copies")) {
      lexer.expect(":");
      cut.shares.resize(lexer.expect_integer("a number of copies", kMostPieces), 1);
      return;
    }
    cut.axis = static_cast<int>(lexer.expect_integer(R"(an axis or "copies")", INT32_MAX));
    lexer.expect(":");
    cut.shares = read_integers<int64_t>(lexer, "a piece's share");
    if (lexer.accept("by")) cut.granule = lexer.expect_integer("a number of elements", INT32_MAX);
  });
  lexer.expect("on");
  sharding.devices = read_integers<int>(lexer, "a device's number");
  return sharding;
}

std::string to_string(const Sharding& sharding) {
  std::vector<std::string> cuts;
  for (const auto& [axis, shares, granule] : sharding.cuts) {
    cuts.push_back(axis ? fmt::format("{}: {}", *axis, fmt::join(shares, " "))
                        : fmt::format("copies: {}", shares.size()));
    if (axis && granule != 1) cuts.back() += fmt::format(" by {}", granule);
  }
  return fmt::format("[{}] on {}", fmt::join(cuts, ", "), fmt::join(sharding.devices, " "));
}

}  // namespace plait::ir
