// Operators that turn signals into spectra.
#include "base/error.h"
#include "compiler/import/compose/axis_list.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/fourier.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

Tensor dft(const Node& node) {
  const Tensor& x = node.input(0);
  Fourier how{.inverse = node.flag("inverse"), .one_sided = node.flag("onesided")};
  const Expr given =
      node.optional_input(2) ? node.dimension(2) : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const AxisList axis(node.builder(), {{given}}, x.rank());
  return apply_along(x, axis, 1, [&](const Tensor& signal, int along) {
    const Expr& extent = signal.extent(along);
    how.length = how.inverse && how.one_sided ? 2 * (extent - 1) : extent;
    if (node.optional_input(1)) how.length = node.extent(1);
    return fourier_transform(signal, along, how);
  });
}

Tensor stft(const Node& node) {
  Builder& builder = node.builder();
  // Some exporters leave out the last axis of a real signal.
  const Tensor x = widen(node.input(0).rank() == 2 ? unsqueeze(node.input(0), {2}) : node.input(0));
  builder.require(equal(x.rank(), 3), "expected [batch, samples, 1 or 2], got {}", {x.shape()});
  const Expr step = node.dimension(1);
  const Tensor* window = node.optional_input(2);
  Expr length = window ? ir::element_count(window->shape()) : x.extent(1);
  if (node.optional_input(3)) {
    const Expr given = node.extent(3);
    if (window) {
      builder.require(equal(given, length), "frame_length is {}, but the window has {} samples",
                      {given, length});
    }
    length = window ? simpler(length, given) : given;
  }
  builder.require(less(0, step), "frame_step is {}", {step});
  builder.require(less(0, length) & less_equal(length, x.extent(1)),
                  "frames of {} samples do not fit {}", {length, x.shape()});
  const Expr count = floor_div(x.extent(1) - length, step) + 1;
  Tensor frames = builder.compute({x.extent(0), count, length, x.extent(2)}, [&](const Index& i) {
    return x({i[0], i[1] * step + i[2], i[3]});
  });
  if (window) frames = frames * reshape(widen(*window), {length, 1});
  const Fourier how{.length = length, .one_sided = node.flag("onesided", true)};
  return cast(node.input(0).element(), fourier_transform(frames, 2, how));
}

// The sum of weights[k] * cos(2 pi k n / period).
Tensor cosine_window(const Node& node, std::initializer_list<double> weights) {
  const Expr size = node.extent(0);
  const ElementType type = node.element_type("output_datatype", ElementType::kF32);
  const ElementType real = type == ElementType::kF64 ? type : ElementType::kF32;
  const Expr period = node.flag("periodic", true) ? size : size - 1;
  return node.builder().compute({size}, [&](const Index& i) {
    // The only sample of a symmetric window is its middle one.
    const Expr halves = select(equal(period, 0), 1, 2 * i[0]);
    Expr total = ir::number(real, 0);
    for (int k = 0; const double weight : weights) {
      total = total + like(total, weight) * cosine_of_turns(real, k++ * halves, 2 * max(period, 1));
    }
    return cast(type, total);
  });
}

Tensor mel_weight_matrix(const Node& node) {
  Builder& builder = node.builder();
  const Expr bands = node.extent(0);
  const Expr length = node.extent(1);
  const Expr bins = floor_div(length, 2) + 1;
  const auto real = [](const Expr& value) { return cast(ElementType::kF64, value); };
  // The mel scale, but for a constant factor.
  const auto pitch = [&](size_t input) {
    return log1p(real(node.input(input).item()) / real(700));
  };
  const Tensor edges = builder.compute({bands + 2}, [&](const Index& i) {
    const Expr step = (pitch(4) - pitch(3)) / real(bands + 2);
    const Expr hertz = real(700) * expm1(pitch(3) + real(i[0]) * step);
    const Expr bin = floor(real(length + 1) * hertz / real(node.input(2).item()));
    return builder.checked(less_equal(real(0), bin) & less_equal(bin, real(bins)), bin,
                           "a band lies outside the spectrum");
  });
  return builder.compute({bins, bands}, [&](const Index& i) {
    const Expr bin = real(i[0]);
    const Expr peak = edges({i[1] + 1});
    const Expr foot = select(less(bin, peak), edges({i[1]}), edges({i[1] + 2}));
    const Expr slope = select(equal(foot, peak), real(0), relu((bin - foot) / (peak - foot)));
    return cast(node.element_type("output_datatype", ElementType::kF32),
                select(equal(bin, peak), real(1), slope));
  });
}

constexpr Operator kSignalOperators[] = {
    {"DFT", 17, dft},
    {"STFT", 17, stft},
    {"HannWindow", 17, [](const Node& n) { return cosine_window(n, {0.5, -0.5}); }},
    {"HammingWindow", 17, [](const Node& n) { return cosine_window(n, {25.0 / 46, -21.0 / 46}); }},
    {"HammingWindow", 29,
     [](const Node& n) {
       return cosine_window(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)});
     }},
    {"BlackmanWindow", 17, [](const Node& n) { return cosine_window(n, {0.42, -0.5, 0.08}); }},
    {"MelWeightMatrix", 17, mel_weight_matrix},
};

}  // namespace

std::span<const Operator> signal_operators() { return kSignalOperators; }

}  // namespace plait::compiler::onnx
