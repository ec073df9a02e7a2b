// What dimensions come to, once each symbol has a value.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

class Sizes {
 public:
  using Choice = std::function<int64_t(const ir::Symbol&)>;

  // `choose` must give the same answer each time that it is asked about a symbol.
  explicit Sizes(Choice choose) : choose_(std::move(choose)) {}
  static Sizes typical();

  // Wraps, as expressions do.
  int64_t value(const ir::Expr& dimension);
  // A double, since the product of many extents may be beyond any integer. Never negative.
  double bytes(const ir::TensorType& type);

 private:
  Choice choose_;
  ir::ExprMap<int64_t> known_;
};

// Sizes at several shapes at once. Walking a large arena's offsets costs more than the arithmetic.
class SizesAtShapes {
 public:
  static constexpr size_t kMostShapes = 6;
  using Values = std::array<int64_t, kMostShapes>;

  explicit SizesAtShapes(std::vector<Sizes> shapes);

  size_t count() const { return shapes_.size(); }
  Values values(const ir::Expr& dimension);

 private:
  std::vector<Sizes> shapes_;
  ir::ExprMap<Values> known_;
};

// format_size() of what Sizes::bytes gives.
std::string format_bytes(double bytes);

// TensorType::bytes() of each value, built once for each distinct type.
std::vector<ir::Expr> bytes_of_values(const ir::Function& function);

}  // namespace plait::compiler
