// The dimensions that the importer infers. Their form matters as much as their value.
#include <algorithm>

#include "tests/base/rejects.h"
#include "tests/compiler/import/model_writer.h"

namespace plait::compiler {
namespace {

class Dimensions : public ImportTest {
 protected:
  // The result's shape, and how many conditions are left for run time.
  std::string infer(const std::string& graph, const ImportOptions& options = {}) const {
    const ir::Function main = import_graph(graph, options);
    const auto conditions = std::ranges::count(main.ops, ir::OpKind::kRequire, &ir::Op::kind);
    return ir::to_string(result_of(main).type.shape) +
           (conditions > 0 ? fmt::format(" if {}", conditions) : "");
  }

  static std::string add(std::string_view a, std::string_view b) {
    return input("a", a) + input("b", b) + node("y", "Add", "a,b");
  }

  // Makes `name` a list of the extent of "x" on an axis, as PyTorch's first exporter does.
  static std::string extent_of_x(const std::string& name, int64_t axis) {
    return node(name + "s", "Shape", "x") + scalar(name + "i", axis) + list(name + "0", {0}) +
           node(name + "g", "Gather", name + "s," + name + "i") +
           node(name, "Unsqueeze", name + "g," + name + "0");
  }

  const std::string joined = attribute("axis", {0});
};

TEST_F(Dimensions, EqualNamesShareASymbolAndUnnamedOnesDoNot) {
  EXPECT_EQ(infer(add("n,3", "n,1")), "[n, 3]");
  EXPECT_EQ(infer(add("", "")), "[broadcast(a_0, b_0)] if 1");
  EXPECT_EQ(infer(add("", "a_0")), "[broadcast(a_0, a_0_)] if 1");
}

TEST_F(Dimensions, OptionsFixAndBoundThem) {
  EXPECT_EQ(infer(add("n", "4"), {{{"n", {.min = 4, .max = 4, .typical = 4}}}}), "[4]");
  EXPECT_EQ(infer(add("n", "m"), {{{"m", {.min = 2, .max = 9, .typical = 4}}}}), "[m] if 1");
  EXPECT_REJECTS(infer(add("batch", "1"), {{{"bach", {}}}}), R"((did you mean "batch"?))");
}

TEST_F(Dimensions, AConstantWinsABroadcast) {
  EXPECT_EQ(infer(add("n", "7")), "[7] if 1");
  EXPECT_REJECTS(infer(add("n,2", "3")), "shapes do not broadcast: [n, 2] and [3]");
}

TEST_F(Dimensions, ASlicedTableBroadcastsWithoutAChoice) {
  const std::string graph = input("x", "n") + input("table", "512") + extent_of_x("end", 0) +
                            node("part", "Slice", "table,end0,end") + node("y", "Add", "part,x");
  EXPECT_EQ(infer(graph), "[n] if 1");
  EXPECT_FALSE(result_of(import_graph(graph)).body.contains(ir::ScalarOp::kEqual));
}

TEST_F(Dimensions, AConditionIsStatedOnce) {
  EXPECT_EQ(
      infer(input("a", "n") + input("b", "7") + node("c", "Add", "a,b") + node("y", "Mul", "a,c")),
      "[7] if 1");
}

TEST_F(Dimensions, ComputedShapesLeaveNoOps) {
  const std::string graph = input("x", "b,s,384") + extent_of_x("p", 0) + extent_of_x("q", 1) +
                            list("rest", {-1, 32}) + node("shape", "Concat", "p,q,rest", joined) +
                            node("y", "Reshape", "x,shape");
  EXPECT_EQ(infer(graph), "[b, s, 12, 32]");
  EXPECT_EQ(import_graph(graph).ops.size(), 2);
}

TEST_F(Dimensions, AComputedExtentMayBeZeroOnlyIfTheTensorIsEmpty) {
  const std::string graph = input("x", "b,s") + extent_of_x("p", 0) + extent_of_x("q", 1) +
                            node("shape", "Concat", "q,p", joined);
  EXPECT_EQ(infer(graph + node("y", "Reshape", "x,shape")), "[s, b]");
  EXPECT_EQ(infer(graph + input("z", "n,1") + node("y", "Reshape", "z,shape")), "[s, b] if 3");
}

TEST_F(Dimensions, ReshapeCancelsFactors) {
  const auto reshape = [&](std::string_view from, const std::vector<int64_t>& to) {
    return infer(input("x", from) + list("s", to) + node("y", "Reshape", "x,s"));
  };
  EXPECT_EQ(reshape("b,s,6", {-1, 3}), "[2*b*s, 3]");
  EXPECT_EQ(reshape("b,s,6", {0, -1}), "[b, 6*s]");
  EXPECT_EQ(reshape("n", {-1, 4}), "[n // 4, 4] if 1");
  EXPECT_REJECTS(reshape("6", {4, -1}), "cannot reshape [6] to [4, -1]");
  EXPECT_REJECTS(reshape("6", {-1, -1}), "cannot reshape [6] to [-1, -1]");
}

TEST_F(Dimensions, ArithmeticAndChoicesOnShapesFold) {
  const std::string shape = input("x", "n,m") + node("s", "Shape", "x") + list("two", {2});
  const std::string fill = node("y", "ConstantOfShape", "t");
  EXPECT_EQ(infer(shape + node("t", "Div", "s,two") + fill), "[n // 2, m // 2]");
  EXPECT_EQ(infer(shape + node("t", "ReduceProd", "s") + fill), "[m*n]");
  EXPECT_EQ(infer(shape + list("none", {-1}) + node("c", "Equal", "s,none") +
                  node("t", "Where", "c,two,s") + fill),
            "[n, m]");
}

TEST_F(Dimensions, AQuotientOfExtentsCancels) {
  EXPECT_EQ(infer(input("x", "b,s") + node("all", "Size", "x") + extent_of_x("rows", 0) +
                  node("t", "Div", "all,rows") + node("y", "ConstantOfShape", "t")),
            "[s] if 1");
}

TEST_F(Dimensions, ArithmeticOnFloatsBecomesExact) {
  const auto through_floats = [&](const std::string& scale, const std::string& round) {
    const std::string to_f32 = attribute("to", {1});
    return infer(input("x", "n") + node("s", "Shape", "x") + node("f", "Cast", "s", to_f32) +
                 scalar("i", 3) + node("three", "Cast", "i", to_f32) + node("q", scale, "f,three") +
                 node("r", round, "q") + node("t", "Cast", "r", attribute("to", {7})) +
                 node("y", "ConstantOfShape", "t"));
  };
  EXPECT_EQ(through_floats("Div", "Ceil"), "[(n + 2) // 3]");
  EXPECT_EQ(through_floats("Div", "Identity"), "[n // 3]");
  EXPECT_EQ(through_floats("Mul", "Floor"), "[3*n]");
}

TEST_F(Dimensions, WindowsAndSlicesKeepThemSimple) {
  const std::string image = input("x", "n,3,h") + input("w", "8,3,3");
  EXPECT_EQ(infer(image + node("y", "Conv", "x,w", attribute("pads", {1, 1}))), "[n, 8, h] if 1");
  EXPECT_EQ(infer(image + list("a", {0}) + list("b", {INT64_MAX}) + node("y", "Slice", "x,a,b")),
            "[n, 3, h]");
}

TEST_F(Dimensions, ExtentsMayComeFromTensorDataAndRanksMayNot) {
  const ir::Function main =
      import_graph(input("s", "2", ElementType::kI64) + node("y", "ConstantOfShape", "s"));
  EXPECT_EQ(std::ranges::count(main.ops, ir::OpKind::kRead, &ir::Op::kind), 2);
  EXPECT_REJECTS(infer(input("s", "n", ElementType::kI64) + node("y", "ConstantOfShape", "s")),
                 "must have a static shape");
}

TEST_F(Dimensions, SizesPastTheLimitsAreRefused) {
  const auto fill = [&](const std::vector<int64_t>& shape) {
    return infer(list("s", shape) + node("y", "ConstantOfShape", "s"));
  };
  EXPECT_REJECTS(fill({1 << 30, 1 << 30, 1 << 30}), "more than the limit of 2^48 elements");
  EXPECT_REJECTS(fill(std::vector<int64_t>(25, 1)), "25 axes are more than the limit");
}

}  // namespace
}  // namespace plait::compiler
