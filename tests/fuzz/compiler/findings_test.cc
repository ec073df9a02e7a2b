// What the compiler's fuzzers have found.
#include "tests/base/rejects.h"
#include "tests/compiler/import/model_writer.h"

namespace plait::compiler {
namespace {

using FindingsTest = ImportTest;

TEST_F(FindingsTest, AReductionOfElementsWithoutArithmeticNamesItsNode) {
  EXPECT_REJECTS(import_graph(input("x", "2,3", ElementType::kBool) + node("y", "ReduceSum", "x")),
                 "(ReduceSum): cannot add or multiply i1 elements");
  EXPECT_REJECTS(
      import_graph(input("x", "1,2,3", ElementType::kF8E5M2) + node("y", "GlobalMaxPool", "x")),
      "(GlobalMaxPool): cannot compare f8E5M2 elements");
}

TEST_F(FindingsTest, ALongListOfAxesIsRefusedBeforeItsPairsAreCompared) {
  for (const char* op_type : {"Squeeze", "Unsqueeze", "ReduceMin"}) {
    const auto import_with = [&](const char* count) {
      return import_graph(input("x", "2,3") + input("axes", count, ElementType::kI64) +
                          node("y", op_type, "x,axes"));
    };
    EXPECT_REJECTS(import_with("40"), "40 axes are more than the limit");
    EXPECT_REJECTS(import_with("1000"), "has 1000 elements, and may have only 48");
  }
}

}  // namespace
}  // namespace plait::compiler
