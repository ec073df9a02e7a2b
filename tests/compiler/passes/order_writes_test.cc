#include "compiler/passes/order_writes.h"

#include <gtest/gtest.h>

#include "compiler/passes/fuse.h"
#include "tests/compiler/ir/programs.h"

namespace plait::compiler {
namespace {

// The names of the ops, after those of `%x = input f32[8] consumed`.
std::string ordered(const std::string& statements, Copying copying = Copying::kWhereNeeded) {
  const std::string text = "private function f { %x = input f32[8] consumed " + statements + "}";
  ir::Function function = ir::parse_program(text, "test.pir").functions[0];
  fuse(function);
  order_writes(function, copying);
  std::string names;
  for (const ir::Op& op : std::span(function.ops).subspan(1)) names += " " + op.name;
  return names.substr(1);
}

TEST(OrderWrites, AReaderMovesAheadOfTheUpdate) {
  const std::string text = R"(
    %u = update %x set [0] = 1
    %r = compute f32[8] (i) -%x[i]
    return %u, %r)";
  EXPECT_EQ(ordered(text), "r u");
  EXPECT_EQ(ordered(text, Copying::kAlways), "x.copy u r");
}

TEST(OrderWrites, WhatMustLastIsCopied) {
  EXPECT_EQ(ordered("%u = update %x set [0] = 1 return %u, %x"), "x.copy u");
  EXPECT_EQ(ordered("%y = input f32[8] %u = update %y set [0] = 1 return %u"), "y y.copy u");
  EXPECT_EQ(ordered("%c = constant f32[1] [2] %u = update %c set [0] = %x[0] return %u"),
            "c c.copy u");
}

TEST(OrderWrites, OnlyTheUpdateOnACycleIsCopied) {
  EXPECT_EQ(ordered(R"(
    %y = input f32[8] consumed
    %u = update %x set [0] = 1
    %v = update %y set [0] = 1
    %both = compute f32[8] (i) %y[i] + %v[i] + %x[i]
    return %u, %both)"),
            "y y.copy v both u");
}

TEST(OrderWrites, OneOfTwoUpdatesOfAValueIsInPlace) {
  EXPECT_EQ(ordered("%u = update %x set [0] = 1 %v = update %x set [1] = 1 return %u, %v"),
            "x.copy v u");
}

TEST(OrderWrites, AnUpdateInPlaceLoadsOnlyTheElementThatItWrites) {
  EXPECT_EQ(ordered("%u = update %x parallel(i < 4) set [i] = -%x[i] return %u"), "u");
  EXPECT_EQ(ordered("%u = update %x parallel(i < 4) set [i + 1] = %x[i] return %u"), "x.copy u");
}

TEST(OrderWrites, FusionForcesNoCopy) {
  EXPECT_EQ(ordered(R"(
    %old = compute f32[2] (i) %x[i]
    %u = update %x parallel(i < 2) set [i + 1] = %old[i]
    %change = compute f32[2] (i) %u[i] - %old[i]
    return %u, %change)"),
            "old u change");
}

TEST(OrderWrites, InputsAreWorthConsumingIfWrittenOrReturned) {
  const ir::Function function = ir::function_of(R"(
    %written = input f32[8]
    %read = input f32[8]
    %returned = input f32[8]
    %needed = input f32[8]
    %u = update %written set [0] = %read[0]
    %v = update %needed set [0] = 1
    %w = compute f32[8] (i) %v[i] - %needed[i]
    return %u, %returned, %w)");
  EXPECT_EQ(inputs_worth_consuming(function), (std::vector{true, false, true, false}));
}

}  // namespace
}  // namespace plait::compiler
