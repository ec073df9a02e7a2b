#include "compiler/import/compose/value.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"
#include "compiler/import/compose/control.h"
#include "compiler/import/compose/dimensions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {
namespace {

constexpr int64_t kMostCarriedIntegers = 8;
// An i64 stays a dimension only if a trip moves it by at most this. One that could multiply must
// wrap as tensors do.
constexpr int64_t kLongestStride = int64_t{1} << 32;

// These abandon a body that has disproved the assumptions on which it was built.
struct FormsChanged : std::exception {};
struct StoresChanged : std::exception {};

template <typename Change>
ValueList until_settled(const std::function<ValueList()>& build) {
  while (true) {
    try {
      return build();
    } catch (const Change&) {
      continue;
    }
  }
}

// How a value crosses a call.
struct Form {
  enum class Kind : uint8_t { kNothing, kDimensions, kTensor, kList, kPacked };

  Kind kind = Kind::kNothing;
  bool may_be_absent = true;
  ElementType element = ElementType::kF32;
  Pattern pattern;  // Of the tensor, or of packed items.
  bool has_table = false;
  std::vector<Form> items;

  bool is_tensor() const { return kind == Kind::kDimensions || kind == Kind::kTensor; }

  // A tensor's extents do not count, as control.h follows those.
  bool crosses_like(const Form& other) const {
    return kind == other.kind && may_be_absent == other.may_be_absent &&
           has_table == other.has_table && (kind != Kind::kPacked || pattern == other.pattern) &&
           std::ranges::equal(items, other.items, &Form::crosses_like);
  }

  std::string describe() const {
    if (!is_tensor()) return fmt::format("a sequence of {}", name_of(element));
    return fmt::format("{} of rank {}", name_of(element), pattern.size());
  }
};

Form packed_form(const Form& a, const Form& b) {
  std::optional<Pattern> common;
  const auto admit = [&](const Form& form) {
    common = common_pattern(common.value_or(form.pattern), form.pattern);
  };
  for (const Form* form : {&a, &b}) {
    if (form->kind == Form::Kind::kPacked) admit(*form);
    std::ranges::for_each(form->items, admit);
  }
  const bool has_table = a.has_table || b.has_table || std::ranges::count(*common, Expr()) > 0;
  return {Form::Kind::kPacked, a.may_be_absent || b.may_be_absent, a.element, *common, has_table};
}

// The narrowest that suits both.
Form common_form(const Form& a, const Form& b) {
  using enum Form::Kind;
  Form form = a.kind == kNothing ? b : a;
  form.may_be_absent = a.may_be_absent || b.may_be_absent;
  if (a.kind == kNothing || b.kind == kNothing) return form;
  if (a.element != b.element || a.is_tensor() != b.is_tensor() ||
      (a.is_tensor() && a.pattern.size() != b.pattern.size())) {
    fail(ErrorCode::kUnsupported, "it is {} on one path and {} on another, which is not supported",
         a.describe(), b.describe());
  }
  if (a.is_tensor()) {
    form.pattern = common_pattern(a.pattern, b.pattern);
    if (b.kind == kTensor || a.pattern != b.pattern) form.kind = kTensor;
    return form;
  }
  if (a.kind == kPacked || b.kind == kPacked || a.items.size() != b.items.size()) {
    return packed_form(a, b);
  }
  std::ranges::transform(a.items, b.items, form.items.begin(), common_form);
  return form;
}

std::optional<std::vector<Expr>> as_carried_dimensions(const Tensor& x) {
  using enum ElementType;
  const int64_t count = ir::element_count(x.shape()).as_integer().value_or(0);
  if (count == 0 || count > kMostCarriedIntegers) return std::nullopt;
  if (x.element() != kBool && x.element() != kI32 && x.element() != kI64) return std::nullopt;
  std::optional<std::vector<Expr>> elements = x.builder().known_elements(x);
  for (int64_t n = 0; elements && n < count; ++n) {
    Expr& element = (*elements)[n] = to_dimension((*elements)[n]);
    const auto [least, most] = element.interval();
    if (!is_host_dimension(element) || least < kAnyInteger.min - kLongestStride ||
        most > kAnyInteger.max + kLongestStride) {
      return std::nullopt;
    }
  }
  return elements;
}

// Takes values apart into the dimensions and tensors of a call, and puts them together again.
class Crossing {
 public:
  explicit Crossing(Builder& builder) : builder_(builder), outer_(builder.symbol_count()) {}

  // The extents that mean something outside the call.
  Pattern outer_pattern(Pattern pattern) const {
    for (Expr& extent : pattern) {
      if (extent && !builder_.is_within_first_symbols(extent, outer_)) extent = {};
    }
    return pattern;
  }

  // Widens the forms to suit `values`. Throws FormsChanged if that outdates what has crossed.
  Values take_apart(const ValueList& values) {
    const std::vector<Form> earlier = forms_.value_or(std::vector<Form>());
    if (forms_ && earlier.size() != values.size()) {
      reject("one path gives {} values, and another {}", earlier.size(), values.size());
    }
    std::vector<Form> forms;
    for (size_t n = 0; n < values.size(); ++n) {
      try {
        forms.push_back(forms_ ? common_form(earlier[n], form_of(values[n])) : form_of(values[n]));
      } catch (const Error& error) {
        throw error.at(fmt::format("value {}", n));
      }
    }
    const bool outdated = forms_ && !std::ranges::equal(earlier, forms, &Form::crosses_like);
    forms_ = forms;
    if (outdated) throw FormsChanged();
    Values parts;
    bounds_.clear();
    for (size_t n = 0; n < values.size(); ++n) append(values[n], forms[n], parts);
    return parts;
  }

  ValueList put_together(const Values& parts) const {
    Remaining remaining = {parts.dimensions, parts.tensors};
    ValueList values;
    for (const Form& form : *forms_) values.push_back(take(form, remaining));
    return values;
  }

  // Of each dimension that was taken apart last.
  const std::vector<ir::Interval>& bounds() const { return bounds_; }

 private:
  struct Remaining {
    Exprs dimensions;
    std::span<const Tensor> tensors;

    Expr dimension() { return std::exchange(dimensions, dimensions.subspan(1)).front(); }
    Tensor tensor() { return std::exchange(tensors, tensors.subspan(1)).front(); }
  };

  Form form_of(const Value& value) const {
    using enum Form::Kind;
    const bool may_be_absent = !is_true(value.present);
    if (const std::optional<Tensor>& x = value.tensor) {
      return {as_carried_dimensions(*x) ? kDimensions : kTensor, may_be_absent, x->element(),
              outer_pattern(x->shape())};
    }
    if (!value.sequence) return {};
    Form form = {kList, may_be_absent, value.sequence->element()};
    if (const auto& items = value.sequence->items()) {
      for (const Tensor& item : *items) form.items.push_back(form_of(item));
      return form;
    }
    form.kind = kPacked;
    form.pattern = outer_pattern(*value.sequence->pattern());
    form.has_table = value.sequence->needs_table();
    return packed_form(form, form);
  }

  // What crosses in the place of a value that is absent.
  Value stand_in(const Form& form) const {
    if (form.is_tensor()) {
      Shape shape = form.pattern;
      std::ranges::replace(shape, Expr(), Expr(0));
      return full(builder_, shape, ir::number(form.element, 0));
    }
    std::vector<Tensor> items;
    for (const Form& item : form.items) items.push_back(*stand_in(item).tensor);
    return Sequence(builder_, form.element, items);
  }

  void append(const Expr& dimension, ir::Interval bounds, Values& parts) {
    parts.dimensions.push_back(cast(ElementType::kI64, dimension));
    bounds_.push_back(bounds);
  }

  void append(const Value& given, const Form& form, Values& parts) {
    using enum Form::Kind;
    if (form.kind == kNothing) return;
    if (form.may_be_absent) append(given.present, {0, 1}, parts);
    const Value value = given.tensor || given.sequence ? given : stand_in(form);
    if (form.kind == kTensor) return parts.tensors.push_back(*value.tensor);
    if (form.kind == kDimensions) {
      const std::vector<Expr> elements = *as_carried_dimensions(*value.tensor);
      const ir::Interval bounds = form.element == ElementType::kBool ? ir::Interval{0, 1}
                                  : form.element == ElementType::kI32
                                      ? ir::Interval{INT32_MIN, INT32_MAX}
                                      : kAnyInteger;
      for (const Expr& element : elements) append(element, bounds, parts);
    }
    for (size_t n = 0; n < form.items.size(); ++n) {
      append((*value.sequence->items())[n], form.items[n], parts);
    }
    if (form.kind != kPacked) return;
    const PackedItems packed = value.sequence->pack(form.pattern, form.has_table);
    append(packed.length, kAnyExtent, parts);
    parts.tensors.push_back(packed.elements);
    if (!form.has_table) return;
    append(packed.used, kAnyExtent, parts);
    parts.tensors.push_back(*packed.table);
  }

  Value take_content(const Form& form, Remaining& parts) const {
    using enum Form::Kind;
    if (form.kind == kTensor) return parts.tensor();
    if (form.kind == kDimensions) {
      std::vector<Expr> elements(*ir::element_count(form.pattern).as_integer());
      for (Expr& element : elements) element = cast(form.element, parts.dimension());
      return reshape(vector_of(builder_, form.element, elements), form.pattern);
    }
    if (form.kind == kList) {
      std::vector<Tensor> items;
      for (const Form& item : form.items) items.push_back(*take(item, parts).tensor);
      return Sequence(builder_, form.element, items);
    }
    PackedItems packed = {parts.tensor(), parts.dimension(), {}, form.pattern};
    packed.used =
        form.has_table ? parts.dimension() : packed.length * ir::element_count(form.pattern);
    if (form.has_table) packed.table = parts.tensor();
    return Sequence(std::move(packed));
  }

  Value take(const Form& form, Remaining& parts) const {
    if (form.kind == Form::Kind::kNothing) return {};
    const Expr present = form.may_be_absent ? less(0, parts.dimension()) : ir::boolean(true);
    Value value = take_content(form, parts);
    value.present = present;
    return value;
  }

  Builder& builder_;
  const size_t outer_;
  std::optional<std::vector<Form>> forms_;
  std::vector<ir::Interval> bounds_;
};

// Where the trips of a loop put what they gather.
class Gatherer {
 public:
  Gatherer(Builder& builder, const Expr& limit, const Expr& enter)
      : builder_(builder), trips_(limit ? select(enter, max(limit, 0), 0) : Expr()) {}

  // Whether a trip has been seen.
  bool is_informed() const { return stores_.has_value(); }

  // Whether the stores must be started anew to suit this trip.
  bool learn(const Iteration& trip, const Crossing& crossing) {
    std::vector<Store> stores;
    for (const Tensor& item : trip.gathered) {
      Pattern pattern = crossing.outer_pattern(item.shape());
      bool has_rows = trips_ && is_true(trip.again);
      if (stores_) {
        pattern = common_pattern(pattern, stores_->at(stores.size()).pattern);
        has_rows &= stores_->at(stores.size()).has_rows;
      }
      has_rows &= std::ranges::count(pattern, Expr()) == 0;
      stores.push_back({item.element(), pattern, has_rows});
    }
    return std::exchange(stores_, stores).value_or(std::vector<Store>()) != stores;
  }

  ValueList start() const {
    ValueList values;
    for (const auto& [element, pattern, has_rows] : stores_.value_or(std::vector<Store>())) {
      if (!has_rows) {
        values.emplace_back(Sequence(Sequence(builder_, element, {}).pack(pattern, false)));
        continue;
      }
      builder_.require(less_equal(trips_, kAnyExtent.max), "cannot gather {} results", {trips_});
      values.emplace_back(
          full(builder_, join({{min(trips_, kAnyExtent.max)}}, pattern), ir::number(element, 0)));
    }
    return values;
  }

  static Value add(const Value& store, const Expr& trip, const Tensor& item) {
    if (store.sequence) return store.sequence->insert(item, store.sequence->length());
    return update(*store.tensor, item.shape(), {},
                  [&](const Index& i, const Index&) { return Write{join({{trip}}, i), item(i)}; });
  }

  static Value finish(const Value& store) {
    return store.sequence ? store.sequence->stack(0) : *store.tensor;
  }

 private:
  struct Store {
    ElementType element;
    Pattern pattern;
    bool has_rows;  // One for each trip. Otherwise it is a sequence.

    bool operator==(const Store&) const = default;
  };

  Builder& builder_;
  const Expr trips_;  // Unless the body ends the loop.
  std::optional<std::vector<Store>> stores_;
};

using LoopBody = std::function<Iteration(const Expr&, const ValueList&)>;

// A loop that gathers nothing.
ValueList carry(Builder& builder, const Expr& limit, const Expr& enter, const ValueList& initial,
                const LoopBody& body) {
  const auto allows = [&](const Expr& trip) {
    return limit ? less(trip, limit) : ir::boolean(true);
  };
  const int64_t most_trips = limit ? limit.interval().max : INT64_MAX;
  Crossing crossing(builder);
  const auto one_trip = [&](Values parts) -> Trip {
    const Expr trip = parts.dimensions.back();
    const Iteration next = body(trip, crossing.put_together(parts));
    parts = crossing.take_apart(next.carried);
    parts.dimensions.push_back(trip + 1);
    return {next.again & allows(trip + 1), std::move(parts)};
  };
  return until_settled<FormsChanged>([&] {
    Values parts = crossing.take_apart(initial);
    std::vector<ir::Interval> bounds = crossing.bounds();
    parts.dimensions.emplace_back(0);
    bounds.push_back({0, std::clamp<int64_t>(most_trips, 1, kAnyInteger.max)});
    return crossing.put_together(loop(builder, enter & allows(0), parts, one_trip, bounds));
  });
}

void check_carried(const ValueList& initial, const Iteration& trip) {
  if (trip.carried.size() == initial.size()) return;
  reject("the loop carries {} values, but its body gives {}", initial.size(), trip.carried.size());
}

}  // namespace

const Tensor& Value::as_tensor(std::string_view what) const {
  if (is_tensor()) return *tensor;
  reject("{} must be a tensor, but is {}", what, is_true(present) ? "a sequence" : "an optional");
}

const Sequence& Value::as_sequence(std::string_view what) const {
  if (sequence && is_true(present)) return *sequence;
  reject("{} must be a sequence, but is {}", what, is_true(present) ? "a tensor" : "an optional");
}

ValueList branch_values(Builder& builder, const Expr& condition,
                        const std::function<ValueList()>& then,
                        const std::function<ValueList()>& otherwise) {
  if (condition.as_integer()) return is_true(condition) ? then() : otherwise();
  Crossing crossing(builder);
  const auto first = [&] { return crossing.take_apart(then()); };
  const auto second = [&] { return crossing.take_apart(otherwise()); };
  return until_settled<FormsChanged>(
      [&] { return crossing.put_together(branch(builder, condition, first, second)); });
}

ValueList iterate(Builder& builder, const Expr& limit, const Expr& enter, const ValueList& initial,
                  const LoopBody& body) {
  if (limit == 1 && is_true(enter)) {
    Iteration only = body(0, initial);
    check_carried(initial, only);
    for (const Tensor& item : only.gathered) only.carried.emplace_back(unsqueeze(item, {0}));
    return only.carried;
  }
  const Crossing outside(builder);
  Gatherer gatherer(builder, limit, enter);
  const bool is_idle = is_false(enter) || (limit && is_true(less_equal(limit, 0)));
  const auto gathering = [&](const Expr& trip, const ValueList& values) {
    Iteration next = body(trip, {values.begin(), values.begin() + std::ssize(initial)});
    check_carried(initial, next);
    if (gatherer.learn(next, outside) || is_idle) throw StoresChanged();
    for (const Tensor& item : next.gathered) {
      next.carried.push_back(Gatherer::add(values[next.carried.size()], trip, item));
    }
    return next;
  };
  ValueList values = until_settled<StoresChanged>([&] {
    ValueList all = initial;
    std::ranges::move(gatherer.start(), std::back_inserter(all));
    return is_idle && gatherer.is_informed() ? all : carry(builder, limit, enter, all, gathering);
  });
  for (Value& store : std::span(values).subspan(initial.size())) store = Gatherer::finish(store);
  return values;
}

}  // namespace plait::compiler::compose
