// Programs for the tests of schedules, and of the modules that are made from them.
#pragma once

#include <fmt/format.h>

#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/compiler/ir/programs.h"

namespace plait::compiler {

using ir::function_of;

inline ir::Program program_of(const std::string& statements) { return {{function_of(statements)}}; }

// Grouping these by device would make the two groups wait for each other.
inline std::string crossed_ladder(const std::string& extent) {
  return fmt::format(R"(
    %x = input f32[{0}]
    %y = input f32[{0}]
    %a0 = compute f32[{0}] (i) 2.0 * %x[i] on 0
    %b0 = compute f32[{0}] (i) %y[i] + 1.0 on 1
    %a1 = compute f32[{0}] (i) %a0[i] + %b0[i] on 0
    %b1 = compute f32[{0}] (i) %a0[i] - %b0[i] on 1
    %a2 = compute f32[{0}] (i) %a1[i] * %b1[i] on 0
    %b2 = compute f32[{0}] (i) %a1[i] - %b1[i] on 1
    return %a2, %b2)",
                     extent);
}

// Device 1 reads `ones` at a time of its own choosing, so `sevens` cannot take its place.
inline constexpr const char* kDelayedReader = R"(
    %x = input f32[]
    %ones = compute f32[1024] (i) %x[] on 0
    %total = compute f32[] () sum(k < 1024) %ones[k] on 1
    %sevens = compute f32[1024] (i) 7.0 * %x[] on 0
    %other = compute f32[] () sum(k < 1024) %sevens[k] on 0
    return %total, %other)";

// Takes i32[m, n] and i32[n]. Any op may read any other, whatever their shapes, and most are pinned
// to one of `devices`. Some values are unused, and some outputs are inputs, constants or repeats.
// With `updates`, some ops write over a value, which later ones then leave alone.
inline std::string random_dataflow(uint64_t seed, int ops, int devices, bool updates = false) {
  using Shape = std::vector<std::string>;
  const std::vector<Shape> shapes = {
      {"m", "n"}, {"n"}, {"n", "n"}, {"m", "16"}, {"37"}, {}, {"(n + 1) // 2", "3"}, {"m + n"}};
  std::mt19937_64 random(seed);
  std::vector<Shape> values = {{"m", "n"}, {"n"}, {"3"}, {"2", "2"}};
  std::string text = fmt::format(R"(
    symbol m typical {}
    symbol n typical {}
    %v0 = input i32[m, n]
    %v1 = input i32[n]
    %v2 = constant i32[3] [3, 5, 7]
    %v3 = constant i32[2, 2] [1, 2, 4, 8]
  )",
                                 1 + seed % 3 * 200, 1 + seed % 5 * 100);

  std::map<size_t, size_t> successors;
  const auto pick_value = [&] {
    const size_t reach = random() % 3 == 0 ? values.size() : 4;
    size_t value = values.size() - 1 - random() % reach;
    while (successors.contains(value)) value = successors[value];
    return value;
  };
  const auto load = [&](const std::string& position) {
    const size_t value = pick_value();
    std::string present = "true";
    std::vector<std::string> indices;
    for (const std::string& extent : values[value]) {
      present += fmt::format(" & 0 < {}", extent);
      indices.push_back(fmt::format("({} + {}) % ({})", position, random() % 3, extent));
    }
    return fmt::format("if({}, %v{}[{}], i32(1))", present, value, fmt::join(indices, ", "));
  };

  for (int op = 0; op < ops; ++op) {
    if (const size_t old = updates && random() % 2 == 0 ? pick_value() : 0; old > 3) {
      const Shape shape = values[old];
      std::string present = "true";
      for (const std::string& extent : shape) present += fmt::format(" & 0 < {}", extent);
      const std::string first = fmt::to_string(fmt::join(Shape(shape.size(), "0"), ", "));
      text += fmt::format("%v{} = update %v{} where {} set [{}] = current({}) + 1 on {}\n",
                          values.size(), old, present, first, first, random() % devices);
      successors[old] = values.size();
      values.push_back(shape);
      continue;
    }
    const Shape& shape = shapes[random() % shapes.size()];
    const Shape axes = std::vector<Shape>{{}, {"i"}, {"i", "j"}}[shape.size()];
    const std::string position = axes.empty() ? "0" : fmt::to_string(fmt::join(axes, " + "));
    std::string body = "3 * " + load(position);
    for (auto more = random() % 3; more > 0; --more) body += " + " + load(position);
    if (random() % 4 == 0) body = fmt::format("sum(k < n) {} then acc + {}", load("k"), body);
    if (random() % 8 != 0) body += fmt::format(" on {}", random() % devices);
    text += fmt::format("%v{} = compute i32[{}] ({}) {}\n", values.size(), fmt::join(shape, ", "),
                        fmt::join(axes, ", "), body);
    values.push_back(shape);
  }
  text += fmt::format("return %v{}", values.size() - 1);
  for (int output = 0; output < 3; ++output) {
    text += fmt::format(", %v{} as \"out{}\"", pick_value(), output);
  }
  return text;
}

}  // namespace plait::compiler
