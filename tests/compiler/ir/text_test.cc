#include "compiler/ir/text.h"

#include <gmock/gmock.h>

#include <cstring>

#include "tests/base/rejects.h"
#include "tests/base/scratch_folder.h"
#include "tests/compiler/ir/programs.h"
#include "tests/compiler/random.h"
#include "tests/compiler/random_program.h"
#include "tests/compiler/tensors.h"

namespace plait::ir {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string reprinted(const std::string& text) {
  return to_string(parse_program(text, "test.pir"));
}

std::string body_text(const std::string& type, const std::string& body) {
  const Function function = function_of(
      "%x = input f32[n] %h = input f16[n] %b = input ui8[n] %k = input i64[n]\n%y = compute " +
      type + "[n] (v) " + body + " return %y");
  const ExprNames names = {.variable = [](int) { return "v"; },
                           .value = [&](int id) { return "%" + function.ops[id].name; }};
  return to_string(function.ops.back().body, names);
}

const std::string kTensorStatements = R"(metadata "producer" = "a \"test\"\x0a"

function main {
  symbol batch in 1..64 typical 8
  symbol "sequence length" in 2..
  symbol j
  %x = input f32[batch, "sequence length"]
  %größe = input i32[j]
  %"494" = constant f32[2, 2] [0.1, -0.0, 1e+30, -inf]
  %3 = precomputed f32[2] (i) sum(k < 2) %"494"[i, k]
  require j % 2 == 0 else "{} is odd", j from "node"
  dispatch on 1 {
    %y = compute f32[batch] (i) max(k < "sequence length") %x[i, k] then acc + %3[1]
    %flags = constant i1[2] [true, false]
    %y'2 = compute f32[batch, 2] (i, k) select(%flags[k], %y[i], 0.0) from "/a/Where", "b"
  }
  dispatch {
    %/layer.0/out:0 = compute i32[] () product(i < j) %größe[i]
  }
  %"a b" = compute f32[batch] (i)
      let t0 = exp(%y[i]) in
      t0 / (t0 + 1.0) on 0
  return %y'2, %"a b" as "result", %3, %x, %x
}

function "the other" {
  return
}
)";

TEST(Text, PrintsWhatItRead) { EXPECT_EQ(reprinted(kTensorStatements), kTensorStatements); }

const std::string kControlAndDevices = R"(global count = constant i64[] [0]
global rows = zeros f32[0, 4] sharded [1: 3 1 by 2, copies: 2] on 0 1 2 3

imported function "other@2" {
  symbol n
  %x = input f32[n]
  %y = result f32[n]
  return %y
}

private function step {
  symbol trip in -9..9
  symbol n
  arguments trip, n
  %x = input f32[n + 1] consumed
  %y = update %x parallel(i < 1) serial(j < n) where j % 2 == 0 set [j + 1] = current(j) * 2.0
  return i64(trip < 3), trip + 1, %y
}

function main {
  symbol n in 1..
  symbol m
  symbol k
  symbol trips
  symbol seed
  symbol draws
  %x = input f32[n]
  %w = parameter f32[4] "fc.weight" in "encoder" sharded [0: 1 1] on 0 1
  %top = sort i64[1] (i < n) descending %x[i]
  read m = %top[0]
  extend rows by m
  %rows = load rows f32[k, 4] initially [m, 4]
  store rows = %rows
  call step(0, n - 1, %x) while 0 < m defines trips
  %y = result f32[n]
  call "other@2"(%y) if m == 1 else "other@2" from "node"
  %z = result f32[n]
  call "plait.draw"() defines seed, draws
  return %z
}

function exchange {
  %a = compute f32[4] (i) 1.0 on 0
  %b = compute f32[4] (i) 2.0 on 1
  %c = collective "reduce-scatter" sum [%a, %b] rows [3, 1]
  %c0 = member f32[3] 0 of %c on 0
  %c1 = member f32[1] 1 of %c on 1
  return %c0, %c1
}
)";

TEST(Text, PrintsControlFlowStateAndDevicesAsItReadThem) {
  EXPECT_EQ(reprinted(kControlAndDevices), kControlAndDevices);
}

TEST(Text, ReadsEachField) {
  const Program program = parse_program(kTensorStatements, "test.pir");
  EXPECT_THAT(program.metadata, ElementsAre(std::pair("producer", "a \"test\"\n")));
  const Function& main = program.functions[0];
  const Symbol batch = main.symbols()[0];
  EXPECT_EQ(std::tie(batch.name, batch.min, batch.max, batch.typical),
            std::tuple("batch", 1, 64, 8));
  EXPECT_EQ(main.ops[2].name, "494");
  EXPECT_EQ(main.ops[3].name, "");
  EXPECT_TRUE(main.ops[3].precomputed);
  EXPECT_EQ(main.ops[7].name, "y");
  EXPECT_EQ(main.ops[7].device, 1);
  EXPECT_EQ(main.ops[7].dispatch, main.ops[5].dispatch);
  EXPECT_NE(main.ops[8].dispatch, main.ops[5].dispatch);
  EXPECT_THAT(main.ops[7].sources, ElementsAre("/a/Where", "b"));
  EXPECT_EQ(main.outputs[0].name, "y");
  EXPECT_EQ(main.outputs[1].name, "result");
}

TEST(Text, ReadsFilesAsPeopleSaveThem) {
  for (const char* line_end : {"\r\n", "\r", " # a comment, \"with % marks\n\n"}) {
    for (const char* indent : {"\t", "\xc2\xa0"}) {
      std::string text = "\xef\xbb\xbf";
      for (const std::string_view line : split(kTensorStatements, '\n')) {
        text.append(indent).append(line).append(indent).append(line_end);
      }
      EXPECT_EQ(reprinted(text), kTensorStatements);
    }
  }
}

TEST(Text, KeepsTheSpellingOfExpressions) {
  const std::pair<const char*, const char*> cases[] = {
      {"f32", "%x[v] - (%x[0] - 1.5) * -%x[v]"},
      {"f32", "%x[v] + (%x[0] + %x[1])"},
      {"f32", "-(%x[v] / 3.0)"},
      {"f32", "if(v + 1 < n, %x[v + 1], fail(f32, \"past the end\"))"},
      {"f32", "fma(%x[v], 0.1, nan)"},
      {"f32", "f32(%h[v] * 0.1)"},
      {"f16", "select(%x[v] < 0.0, f16(1.0), f16(65500.0))"},
      {"f64", "f64(0.1)"},
      {"i32", "bitcast(i32, %x[v])"},
      {"ui8", "(%b[v] | 1) & ~shl(%b[v], 255)"},
      {"i64", "n - v - 1"},
      {"i64", "-2*v - 3"},
      {"i64", "v*n + 2*(v // 3)"},
      {"i64", "(v + 1) % (2*n)"},
      {"i64", "%k[v] + -9223372036854775808"},
      {"i1", "(%x[v] < 1.0) == (v < 3) | ~(%k[v] == 2)"},
  };
  for (const auto& [type, body] : cases) EXPECT_EQ(body_text(type, body), body);
}

TEST(Text, AcceptsOtherSpellings) {
  EXPECT_EQ(body_text("i1", "%x[v] > 1 & %x[v] != .5"), "1.0 < %x[v] & ~(%x[v] == 0.5)");
  EXPECT_EQ(body_text("f32", "add(%x[floordiv(v, 2)], 1 / 4.)"), "%x[v // 2] + 0.25");
  EXPECT_EQ(body_text("f32", "let a = v in let a = a // 2 in %x[a]"), "%x[v // 2]");
  EXPECT_EQ(body_text("f16", "-2"), "f16(-2.0)");
  EXPECT_EQ(body_text("f64", "sum(r < 3) 1"), "acc");
  EXPECT_EQ(body_text("i1", "max(n < 3, v < 2)"), "max(n < 3, v < 2)");
  EXPECT_EQ(body_text("f32", R"(%"x"["v"])"), "%x[v]");
  EXPECT_EQ(body_text("f32", R"(max("a b" < n) %x["a b"])"), "acc");
}

TEST(Text, KeepsEveryBitOfAConstant) {
  Random random(1);
  for (int code = 0; code <= 16; ++code) {
    const std::optional<ElementType> type = element_type_from_code(code);
    if (!type || type == ElementType::kBool) continue;
    // Every 16-bit pattern is the top of some element.
    const int64_t size = size_of(*type);
    const int64_t count = size == 2 ? 1 << 16 : 1 << 12;
    std::vector<std::byte> bytes(count * size);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.below(256));
    for (int64_t i = 0; size > 1 && i < count; ++i) {
      const auto top = static_cast<uint16_t>(i * ((1 << 16) / count));
      std::memcpy(&bytes[(i + 1) * size - 2], &top, 2);
    }
    const Op op = {.kind = OpKind::kConstant, .type = {*type, {count}}, .data = Data(bytes)};
    const Program read = parse_program(to_string(Program{{{.ops = {op}}}}), "test.pir");
    EXPECT_TRUE(std::ranges::equal(read.functions[0].ops[0].data.bytes(), bytes)) << name_of(*type);
  }
}

TEST(Text, RefersToLargeConstantsInFiles) {
  const ScratchFolder folder;
  std::string contents(200, '\1');
  contents[3] = 7;
  folder.write("w.bin", contents);
  const auto parse = [&](const std::string& constant) {
    return parse_program("function f { %w = constant " + constant + " return %w }",
                         folder.path("m.pir"));
  };
  const std::string text = to_string(parse("i8[100] file \"w.bin\" at 3"));
  EXPECT_THAT(text, HasSubstr("file " + quote(folder.path("w.bin")) + " at 3"));
  EXPECT_EQ(reprinted(text), text);
  EXPECT_THAT(to_string(parse("i8[2] file \"w.bin\" at 3")), HasSubstr("i8[2] [7, 1]"));
  EXPECT_REJECTS(parse("i16[100] file \"w.bin\" at 1"), "200 bytes, too few for 200 at offset 1");
  EXPECT_REJECTS(parse("i8[1] file \"absent\""), "m.pir:1:39: " + folder.path("absent"));
}

TEST(Text, StaysShortForSharedAndDeepExpressions) {
  for (const bool shared : {true, false}) {
    Function function = function_of("%x = input f32[] %y = compute f32[] () %x[] return %y");
    Expr& body = function.ops[1].body;
    for (int i = 0; i < 400; ++i) body = apply(ScalarOp::kTanh, {shared ? body * body : body});
    const std::string text = to_string(Program{{function}});
    EXPECT_LT(text.size(), 20'000);
    EXPECT_EQ(parse_program(text, "test.pir").functions[0].ops[1].body, body);
  }
}

TEST(Text, KeepsSymbolsApartFromBindings) {
  const std::string text = reprinted(
      "function f { %x = input f32[t0] %y = compute f32[] () let a = f32(t0) + 1.0 * %x[0] in "
      "a * a / f32(t0) return %y }");
  EXPECT_THAT(text, HasSubstr("t0 * t0 / f32(\"t0\")"));
  EXPECT_EQ(reprinted(text), text);
}

TEST(Text, PrintsTheExpressionsOfKernels) {
  const Expr expr = address(2, variable(63, 9) * 4) + local(ElementType::kI64, 5);
  EXPECT_EQ(to_string(expr), "local5 + address(buffer2, 4*v63)");
  EXPECT_EQ(to_string(expr, {.local = [](int) { return "row"; }}), "row + address(buffer2, 4*v63)");
}

TEST(Text, RoundTripsRandomPrograms) {
  for (const int64_t seed : seeds(200)) {
    const RandomProgram made = random_program(seed);
    const std::string text = to_string(made.program);
    const Program read = parse_program(text, "test.pir");
    ASSERT_EQ(to_string(read), text) << "seed " << seed;
    ASSERT_EQ(first_difference(interpret(made.program.functions[0], made.calls[0]),
                               interpret(read.functions[0], made.calls[0]),
                               std::vector<double>(made.tolerances.size())),
              "")
        << "seed " << seed;
  }
}

TEST(Text, PointsAtMistakes) {
  const std::pair<const char*, const char*> cases[] = {
      {"%é = input f33[2]", "3:12: expected an element type, such as f32, found \"f33\""},
      {"%y = input f32[2 3]", "3:18: expected \",\" or \"]\", found \"3\""},
      {"%data = input f32[2]", "3:1: %data is already defined"},
      {"%y = compute f32[] () %date[0]", "3:23: %date is not defined (did you mean \"%data\"?)"},
      {"%y = compute f32[] () %data[0, 0]", "3:23: %data has 1 axes, not 2"},
      {"%y = compute f32[] () %data[f32(0)]", "3:23: an index is f32, not i64"},
      {"%y = compute f32[] () %data[4]", "3:1: loads out of bounds: index 4 on axis 0"},
      {"%y = compute f32[m] (i) 0", "3:18: \"m\" is not an axis, a symbol or a binding"},
      {"%y = compute f32[4] (i, j) 0", "3:21: f32[4] has 1 axes, not 2"},
      {"%y = compute f32[4, 4] (i, i) 0", "3:28: \"i\" already names an axis or a symbol"},
      {"%y = compute f32[4] (i) %data[i] + i", "3:34: the operands of add differ in type"},
      {"%y = compute f32[4] (i) %data[i%2]", "3:32: write a space after % for a remainder"},
      {"%y = compute f32[4] (i) tan(1.0)", "3:25: there is no operation \"tan\" (did you mean"},
      {"%y = compute f32[4] (i) exp()", "3:25: exp takes 1 operands, not 0"},
      {"%y = compute f32[4] (i) acc", "3:25: acc can only follow"},
      {"%y = compute i64[] () sum(k < 4) k then k", "3:41: \"k\" is not an axis"},
      {"%y = compute i32[4] (i) %data[i]", "3:1: the body gives f32, but the elements are i32"},
      {"%y = compute f32[%data[0]] (i) 0", "3:18: an extent must be an i64 of constants"},
      {"%y = constant ui8[2] [1, 256]", "3:26: 256 is not a value of ui8"},
      {"%y = constant ui8[1] [-1]", "3:23: -1 is not a value of ui8"},
      {"%y = constant i64[1] [9223372036854775808]", "3:23: 9223372036854775808 is not a value"},
      {"%y = constant i32[1] [1.5]", "3:23: 1.5 is not a value of i32"},
      {"%y = constant f16[1] [1e6]", "3:23: 1e6 is not a value of f16"},
      {"%y = constant f32[1] [nan(0x1)]", "3:23: 0x1 is not a value of f32"},
      {"%y = constant f32[2, 2] [[1, 2], [3]]", "3:34: expected 2 elements, found 1"},
      {"%y = constant f32[4000000000, 4000000000] []", "3:15: a constant cannot have the shape"},
      {R"(%"data" = input f32[2])", R"(3:1: %"data" is already defined)"},
      {"arguments a arguments b", "3:13: the function already has its arguments"},
      {"symbol n in 5..4", "3:8: no extent is in 5..4"},
      {"symbol n symbol n", "3:17: symbol \"n\" is already defined"},
      {"symbol n %y = compute f32[n] (i) 0", "3:10: no input defines symbol \"n\""},
      {"dispatch on 0 { %y = compute f32[] () 0 on 1 }", "3:17: is on device 1, but its dispatch"},
      {"require true else \"open", "3:19: the string has no closing quote"},
      {"require true else \"\\q\"", "3:20: the escapes are"},
      {"%y = input f32[2];", "3:18: unexpected character \";\""},
      {"}", "3:1: expected an op, \"symbol\", \"dispatch\" or \"return\", found \"}\""},
  };
  for (const auto& [line, message] : cases) {
    const std::string statements = std::string("%data = input f32[4]\r\n") + line + "\nreturn";
    EXPECT_REJECTS(function_of(statements), std::string("test.pir:") + message);
  }
  EXPECT_REJECTS(reprinted(""),
                 "test.pir:1:1: expected \"function\", \"global\" or \"metadata\", found the end");
  EXPECT_REJECTS(reprinted("\xff\xfe"), "test.pir:1:1: the file is binary or UTF-16");
  EXPECT_REJECTS(reprinted("function f { return } function f { return }"),
                 "1:32: function \"f\" is");
  EXPECT_REJECTS(reprinted("global g = zeros f32[] global g = zeros f32[] function f { return }"),
                 "1:31: global \"g\" is defined twice");
}

TEST(Text, LimitsNestingAndRank) {
  const auto repeated = [](const std::string& piece) {
    std::string text;
    for (int i = 0; i < 100'000; ++i) text += piece;
    return text;
  };
  for (const char* opener : {"(", "-", "exp(", "%k[", "let a = "}) {
    EXPECT_REJECTS(body_text("f32", repeated(opener)), "nested more than 200 deep");
  }
  EXPECT_REJECTS(body_text("f32", repeated("%x[v] + ")), "more than 1000 operations deep");
  EXPECT_REJECTS(body_text("f32", "let a = v in " + repeated("let a = %k[a] in ")), "than 1000");
  EXPECT_REJECTS(function_of("%x = input f32[" + repeated("1, ")), "at most 24 axes");
  EXPECT_REJECTS(function_of("%x = constant f32[1] " + repeated("[")), "expected a number");
}

TEST(Text, RefusesOrReadsEveryDamagedFile) {
  for (const int64_t seed : seeds(2000)) {
    Random random(seed);
    std::string text = seed % 2 == 0 ? kTensorStatements : kControlAndDevices;
    const std::string piece = text.substr(random.below(text.size()), random.below(6));
    text.replace(random.below(text.size()), random.one_in(8) ? text.npos : random.below(6), piece);
    try {
      const std::string printed = reprinted(text);
      EXPECT_EQ(reprinted(printed), printed);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kInvalidArgument) << error.what();
      EXPECT_THAT(error.what(), testing::ContainsRegex("^test.pir:[0-9]+:[0-9]+: "));
    }
  }
}

}  // namespace
}  // namespace plait::ir
