#include "tests/compiler/codegen/random_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <string>

#include "compiler/ir/text.h"
#include "tests/compiler/random.h"
#include "tests/compiler/tensors.h"

namespace plait::ir {
namespace {

using Texts = std::vector<std::string>;

constexpr int kCalls = 3;

std::string listed(const Texts& texts) { return fmt::to_string(fmt::join(texts, ", ")); }

class KernelWriter {
 public:
  explicit KernelWriter(uint64_t seed)
      : random_(seed), type_(random_.one_in(8) ? "f64" : "f32"), dynamic_(random_.one_in(2)) {
    constexpr std::array kKinds = {
        &KernelWriter::elementwise, &KernelWriter::reduction,   &KernelWriter::product,
        &KernelWriter::convolution, &KernelWriter::softmax,     &KernelWriter::attention,
        &KernelWriter::product,     &KernelWriter::convolution, &KernelWriter::long_reduction,
        &KernelWriter::window,      &KernelWriter::ordered};
    (this->*kKinds[seed % kKinds.size()])();
  }

  RandomProgram finish() && {
    RandomProgram made = {
        parse_program("function main {\n" + symbols_ + text_ + "return %y }", "kernel.pir"),
        std::vector<std::vector<Tensor>>(dynamic_ ? kCalls : 1),
        {tolerance_}};
    const Function& function = made.program.functions[0];
    for (size_t call = 0; call < made.calls.size(); ++call) {
      for (const ValueId input : function.inputs())
        made.calls[call].push_back(noise(function.ops[input].type, call));
    }
    return made;
  }

 private:
  // Half are at or beside a multiple of a vector or a tile.
  int64_t size_up_to(int64_t most, int64_t least) {
    if (random_.one_in(dynamic_ ? 16 : 40)) return least;
    if (random_.one_in(8)) return std::max<int64_t>(least, 1);
    const int64_t size = random_.between(1, most);
    const int64_t unit = random_.pick({4, 16, 64});
    const int64_t round = size / unit * unit + random_.pick({-1, 0, 0, 1});
    return std::max(random_.one_in(2) && size >= unit ? round : size, least);
  }

  std::string fixed(int64_t most) { return std::to_string(size_up_to(most, 1)); }

  // A number, or a new symbol whose bounds and typical extent have little to do with its values.
  std::string extent(int64_t most, int64_t least = 0) {
    if (!dynamic_ || random_.one_in(3)) return std::to_string(size_up_to(most, least));
    std::string name = fmt::format("n{}", sizes_.size());
    std::array<int64_t, kCalls>& sizes = sizes_[name];
    for (int64_t& size : sizes) size = size_up_to(most, least);
    const int64_t bound = random_.one_in(3) ? most + 1 : kDefaultMaxExtent;
    const int64_t typical = std::clamp<int64_t>(random_.pick({1, 8, 128, 128, 5000}), least, bound);
    symbols_ += fmt::format("symbol {} in {}..{} typical {}\n", name, least, bound, typical);
    return name;
  }

  // Extents whose product is about `most` at most.
  Texts extents(int64_t rank, int64_t most) {
    Texts shape;
    for (; rank > 0; --rank) {
      const int64_t part =
          rank == 1 ? most : std::min(random_.pick<int64_t>({3, 9, 40, 150}), most);
      shape.push_back(extent(part));
      most /= part;
    }
    random_.shuffle(shape);
    return shape;
  }

  static Texts variables(size_t count) {
    Texts names;
    while (names.size() < count) names.push_back(fmt::format("i{}", names.size()));
    return names;
  }

  // Declares an operand, in this order of axes or any other, and gives the load of it.
  std::string operand(const Texts& shape, const Texts& indices, bool is_constant = false,
                      std::string type = "") {
    if (type.empty()) type = type_;
    std::vector<size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (random_.one_in(2)) random_.shuffle(order);
    Texts stored;
    Texts at;
    std::string position = "1";
    for (const size_t axis : order) {
      position += fmt::format(" + {}*i{}", random_.between(1, 30), stored.size());
      stored.push_back(shape[axis]);
      at.push_back(indices[axis]);
    }
    const std::string name = fmt::format("%x{}", operands_++);
    const auto is_symbol = [&](const std::string& text) { return sizes_.contains(text); };
    if (is_constant && std::ranges::none_of(shape, is_symbol)) {
      text_ += fmt::format("{0} = precomputed {1}[{2}] ({3}) {1}(f32(({4}) % 31 - 15) / {5})\n",
                           name, type, listed(stored), listed(variables(stored.size())), position,
                           type == "i8" ? "0.125" : "16.0");
    } else {
      text_ += fmt::format("{} = input {}[{}]\n", name, type, listed(stored));
    }
    return fmt::format("{}[{}]", name, listed(at));
  }

  // The same, broadcast along some axes.
  std::string partial_operand(Texts shape, Texts indices) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (random_.one_in(2)) continue;
      shape.erase(shape.begin() + axis);
      indices.erase(indices.begin() + axis);
    }
    return operand(shape, indices);
  }

  std::string epilogue(const Texts& shape, const Texts& indices) {
    if (random_.one_in(3)) return "acc";
    return fmt::format("max(acc + {}, -1)", partial_operand(shape, indices));
  }

  void compute(std::string_view name, const Texts& shape, const Texts& indices,
               const std::string& body) {
    text_ += fmt::format("%{} = compute {}[{}] ({}) {}\n", name, type_, listed(shape),
                         listed(indices), body);
  }

  void elementwise() {
    const Texts shape = extents(random_.between(1, 4), 20'000);
    const Texts at = variables(shape.size());
    const std::string whole = operand(shape, at);
    const std::string part = partial_operand(shape, at);
    const char* form = random_.pick({"{} + {}", "tanh({}) * {}", "if(i0 % 3 == 1, {}, {})"});
    compute("y", shape, at, fmt::format(fmt::runtime(form), whole, part));
  }

  void reduce(const Texts& kept, const Texts& reduced) {
    Texts shape = kept;
    Texts ranges;
    for (const std::string& length : reduced) {
      ranges.push_back(fmt::format("i{} < {}", shape.size(), length));
      shape.push_back(length);
    }
    const std::string term = operand(shape, variables(shape.size()));
    const Texts at = variables(kept.size());
    const std::string body = epilogue(kept, at);
    compute("y", kept, at,
            fmt::format("{}({}) {} + 0.25 then {}", random_.pick({"sum", "sum", "max", "min"}),
                        listed(ranges), term, body));
  }

  void reduction() {
    const int64_t results = random_.pick({10, 100, 1000});
    const Texts kept = extents(random_.between(0, 2), results);
    reduce(kept, extents(random_.between(1, 2), 40'000 / results));
  }

  void long_reduction() {
    const int64_t results = random_.pick({1, 4, 70});
    const Texts kept = extents(results == 1 ? 0 : 1, results);
    reduce(kept, extents(random_.between(1, 2), 120'000 / results));
  }

  // Those of a contraction's rows and columns, which may be narrower than its sum.
  std::pair<std::string, std::string> operand_types() {
    if (type_ != "f32" || !random_.one_in(3)) return {type_, type_};
    const auto types = random_.pick<std::pair<std::string, std::string>>(
        {{"f32", "f16"}, {"f32", "i8"}, {"bf16", "bf16"}, {"ui8", "i8"}});
    if (types.first == "ui8") type_ = "i32";
    return types;
  }

  void product() {
    const auto [row_type, column_type] = operand_types();
    const auto [batches, rows, depth, columns] = random_.pick<std::array<int, 4>>(
        {{1, 150, 12, 70}, {1, 8, 150, 140}, {3, 20, 40, 70}, {1, 7, 900, 20}, {1, 40, 9, 300}});
    const bool has_weights = random_.one_in(2);
    const std::string b = extent(batches);
    const std::string m = extent(rows);
    const std::string k = has_weights ? fixed(depth) : extent(depth);
    const std::string n = has_weights ? fixed(columns) : extent(columns);
    const std::string left = operand({b, m, k}, {"b", "i", "k"}, false, row_type);
    const std::string right = random_.one_in(3)
                                  ? operand({b, k, n}, {"b", "k", "j"}, has_weights, column_type)
                                  : operand({k, n}, {"k", "j"}, has_weights, column_type);
    const std::string body = epilogue({b, m, n}, {"b", "i", "j"});
    compute("y", {b, m, n}, {"b", "i", "j"},
            fmt::format("sum(k < {0}) {4}({1}) * {4}({2}) then {3}", k, left, right, body, type_));
  }

  // An axis that a window slides along.
  struct Sliding {
    std::string input;
    std::string output;
    std::string taps;
    std::string index;
    std::string guard;
  };

  Sliding sliding(std::string_view position, std::string_view tap, bool is_plain) {
    const int taps = is_plain ? 3 : random_.pick({1, 2, 3, 5});
    const int stride = is_plain ? 1 : random_.pick({1, 2});
    const int dilation = is_plain ? 1 : random_.pick({1, 1, 2});
    const int reach = (taps - 1) * dilation;
    const int padding = random_.one_in(3) ? 0 : (reach + 1) / 2;
    const std::string input = extent(10, std::max(reach + 1 - 2 * padding, 1));
    const std::string index =
        fmt::format("{}*{} + {}*{} - {}", stride, position, dilation, tap, padding);
    return {input, fmt::format("({} + {} - {}) // {} + 1", input, 2 * padding, reach + 1, stride),
            std::to_string(taps), index, fmt::format("0 <= {0} & {0} < {1}", index, input)};
  }

  void convolution() {
    const auto [row_type, column_type] = operand_types();
    const bool suits_winograd = random_.one_in(2);
    const Sliding h = sliding("r", "p", suits_winograd);
    const Sliding w = sliding("s", "q", suits_winograd);
    const bool is_deep = random_.one_in(2);
    const std::string images = extent(2);
    const std::string inputs = fixed(is_deep ? 24 : 4);
    const std::string outputs = fixed(is_deep ? 12 : 70);
    const std::string image =
        operand({images, h.input, w.input, inputs}, {"n", h.index, w.index, "c"}, false, row_type);
    const std::string weight = operand({outputs, inputs, h.taps, w.taps}, {"o", "c", "p", "q"},
                                       !random_.one_in(4), column_type);
    const std::string body = epilogue({images, outputs}, {"n", "o"});
    compute(
        "y", {images, h.output, w.output, outputs}, {"n", "r", "s", "o"},
        fmt::format("sum(c < {}, p < {}, q < {}) {}(if({} & {}, {}, 0)) * {}({}) then {}", inputs,
                    h.taps, w.taps, type_, h.guard, w.guard, image, type_, weight, body));
    tolerance_ = 1e-4;
  }

  // Pooling, or a depthwise convolution.
  void window() {
    const Sliding h = sliding("r", "p", false);
    const Sliding w = sliding("s", "q", false);
    const std::string channels = extent(70);
    const std::string image = operand({h.input, w.input, channels}, {h.index, w.index, "c"});
    const std::string term = fmt::format("(p < {}, q < {}) if({} & {}, {}, 0.0)", h.taps, w.taps,
                                         h.guard, w.guard, image);
    compute("y", {h.output, w.output, channels}, {"r", "s", "c"},
            random_.one_in(2) ? "max" + term
                              : fmt::format("sum{} * {}", term,
                                            operand({h.taps, w.taps, channels}, {"p", "q", "c"},
                                                    /*is_constant=*/true)));
  }

  void softmax() {
    const int64_t length = random_.pick({20, 200, 3000});
    const std::string b = extent(3);
    const std::string m = extent(6000 / length);
    const std::string n = extent(length);
    const std::string x = operand({b, m, n}, {"b", "i", "j"});
    compute("top", {b, m}, {"b", "i"}, fmt::format("max(j < {}) {}", n, x));
    compute("e", {b, m, n}, {"b", "i", "j"}, fmt::format("exp({} - %top[b, i])", x));
    compute("z", {b, m}, {"b", "i"}, fmt::format("sum(j < {}) %e[b, i, j]", n));
    compute("y", {b, m, n}, {"b", "i", "j"},
            fmt::format("{}({}) * %e[b, i, j] / %z[b, i]", type_, n));
  }

  void attention() {
    const std::string h = extent(3);
    const std::string s = extent(30);
    const std::string t = extent(80, 1);
    const std::string d = fixed(12);
    const std::string e = fixed(20);
    const std::string q = operand({h, s, d}, {"h", "i", "d"});
    const std::string k = operand({h, t, d}, {"h", "j", "d"});
    const std::string v = operand({h, t, e}, {"h", "j", "d"});
    const std::string body = epilogue({s, t}, {"i", "j"});
    compute("s", {h, s, t}, {"h", "i", "j"},
            fmt::format("sum(d < {}) {} * {} then {}", d, q, k, body));
    compute("top", {h, s}, {"h", "i"}, fmt::format("max(j < {}) %s[h, i, j]", t));
    compute("e", {h, s, t}, {"h", "i", "j"}, "exp(%s[h, i, j] - %top[h, i])");
    compute("z", {h, s}, {"h", "i"}, fmt::format("sum(j < {}) %e[h, i, j]", t));
    compute("p", {h, s, t}, {"h", "i", "j"}, "%e[h, i, j] / %z[h, i]");
    compute("y", {h, s, e}, {"h", "i", "d"}, fmt::format("sum(j < {}) %p[h, i, j] * {}", t, v));
  }

  // A sort, or running sums along either axis.
  void ordered() {
    const std::string m = extent(60);
    const std::string n = extent(150);
    const std::string x = operand({m, n}, {"i", "j"});
    if (random_.one_in(3)) {
      text_ += fmt::format("%y = sort i64[{0}, {1}] (i, j < {1}) ascending {2}\n", m, n, x);
      return;
    }
    compute("a", {m, n}, {"i", "j"}, x);
    const char* form = random_.one_in(2)
                           ? "%y = update %a parallel(i < {0}) serial(j < max({1} - 1, 0)) "
                             "set [i, j + 1] = current(i, j) + current(i, j + 1)\n"
                           : "%y = update %a parallel(j < {1}) serial(i < max({0} - 1, 0)) "
                             "set [i + 1, j] = current(i, j) + current(i + 1, j)\n";
    text_ += fmt::format(fmt::runtime(form), m, n);
  }

  Tensor noise(const TensorType& type, size_t call) {
    std::vector<int64_t> shape;
    size_t count = 1;
    for (const Expr& length : type.shape) {
      count *= shape.emplace_back(length.as_integer() ? *length.as_integer()
                                                      : sizes_.at(length.symbol().name)[call]);
    }
    std::vector<double> values(count);
    for (double& value : values) {
      value = random_.real();
      if (!is_float(type.element))
        value = std::floor(128 * value) + (is_signed(type.element) ? 0 : 128);
    }
    return tensor_of(type.element, shape, values);
  }

  Random random_;
  std::string type_;
  bool dynamic_;
  double tolerance_ = 2e-5;
  std::map<std::string, std::array<int64_t, kCalls>> sizes_;
  int operands_ = 0;
  std::string symbols_;
  std::string text_;
};

}  // namespace

RandomProgram random_kernel(uint64_t seed) { return KernelWriter(seed).finish(); }

}  // namespace plait::ir
