// What compiled functions do with destinations and donations, and state seen from outside.
#include <plait/plait.hpp>

#include "compiler/ir/text.h"
#include "tests/compiler/emit/loaded_program.h"
#include "tests/runtime/example.h"

namespace plait::compiler {
namespace {

constexpr const char* kLent = R"(
  global seen = zeros i64[0]
  global count = constant i64[] [10]

  function pair {
    %x = input i64[n]
    %reversed = compute i64[n] (i) %x[n - 1 - i]
    %doubled = compute i64[n] (i) %x[i] * 2
    return %reversed, %doubled
  }
  function put {
    %table = input i64[n] consumed
    %at = input i64[]
    %new = update %table set [max(0, min(%at[], n - 1))] = %at[] + 100
    return %new
  }
  function note {
    %x = input i64[]
    %count = load count i64[]
    %next = compute i64[] () %count[] + 1
    store count = %next
    extend seen by 1
    %seen = load seen i64[n]
    %all = update %seen set [n - 1] = %x[]
    store seen = %all
    %sums = compute i64[n] (i) %all[i] + %next[]
    return %sums
  })";

// Its log has only what calls have said.
struct Lent : Bound {
  static vm::ModuleImage image(const char* text, const char* kind) {
    return compile(ir::parse_program(text, "test.pir"), options_for({kind}));
  }
  Lent(const char* kind, std::vector<std::string>& log)
      : Bound(image(kLent, kind), {.others = logging_to(log)}) {
    log.clear();
  }
};

plait::Tensor scalar(int64_t value) { return {Numbers{value}, {}}; }

class Lending : public OnEachKind {
 protected:
  std::vector<std::string> log_;
};
PLAIT_TEST_ON_KINDS(Lending, "cpu", "vulkan", "cuda");

TEST_P(Lending, KernelsWriteTheDestinationsThatTheyReach) {
  const Lent lent(kind(), log_);
  const plait::Tensor x(Numbers{1, 2, 3}), on_host(Numbers(3));
  const plait::Tensor on_device = lent.context.allocate(0, PLAIT_I64, {3});
  lent.context.invoke(lent.module.function("pair"), {x}, {{on_device, on_host}});
  EXPECT_EQ(numbers_of(on_device), (Numbers{3, 2, 1}));
  EXPECT_EQ(numbers_of(on_host), (Numbers{2, 4, 6}));
  EXPECT_EQ(log_.size(), GetParam() == "cpu" ? 0 : 1);

  // Here a private function makes the result, and the state decides its size.
  log_.clear();
  lent.call("note", {scalar(1)}, {{on_device}});
  EXPECT_EQ(numbers_of(lent.call("note", {scalar(2)}, {{on_device}})), (Numbers{13, 14}));
  EXPECT_EQ(numbers_of(on_device), (Numbers{13, 14, 1}));
  EXPECT_THAT(log_, testing::IsEmpty());

  lent.call("pair", {x}, {{x, nullptr}});
  EXPECT_EQ(numbers_of(x), (Numbers{3, 2, 1}));
  EXPECT_FAILS(lent.call("pair", {x}, {{on_host, on_host}}), PLAIT_INVALID_ARGUMENT,
               "overlaps that of output 0");
}

TEST_P(Lending, ADonatedInputIsUpdatedInPlace) {
  const Lent lent(kind(), log_);
  EXPECT_TRUE(lent.module.function("put")->inputs[0]->consumed);
  plait::Tensor table = lent.context.copy_to(0, plait::Tensor(Numbers(4096)));
  for (const int64_t at : {0, 2, 3}) {
    table = lent.start("put", {table, scalar(at)}, {}, {}, {.donated = {0}});
  }
  Numbers expected = {100, 0, 102, 103};
  expected.resize(4096);
  EXPECT_EQ(numbers_of(table), expected);
  EXPECT_LT(plait_context_peak_bytes(lent.context, 0), 2 * 4096 * 8);
  EXPECT_THAT(log_, testing::IsEmpty());
}

TEST_P(Lending, AnInputThatOthersMayReadIsCopied) {
  const Lent lent(kind(), log_);
  const Numbers fixed = {1, 2};
  const plait::Tensor table = lent.context.copy_to(0, plait::Tensor(fixed));
  EXPECT_EQ(numbers_of(lent.call("put", {table, scalar(0)})), (Numbers{100, 2}));
  lent.call("put", {plait::Tensor::wrap(fixed.data(), 2, {2}), scalar(0)}, {.donated = {0}});
  const Semaphore gate;
  const plait::Tensor reversed = lent.start("pair", {table}, gate.at(1));
  EXPECT_EQ(numbers_of(lent.call("put", {table, scalar(1)}, {.donated = {0}})), (Numbers{1, 101}));
  gate.signal(1);
  EXPECT_EQ(numbers_of(reversed), (Numbers{2, 1}));
  EXPECT_EQ(fixed, (Numbers{1, 2}));
  EXPECT_THAT(log_, testing::ElementsAre("2 put: input 0 is copied, as it is not donated",
                                         "2 put: input 0 is copied, as it is read-only",
                                         "2 put: input 0 is copied, as it is still in use"));
}

TEST_P(Lending, AnImportConsumesOnlyACopy) {
  const Module provider = load_image(Lent::image(kLent, kind()));
  const Bound importer(Lent::image(R"(
    imported function put {
      %table = input i64[n]
      %at = input i64[]
      %new = result i64[n]
      return %new
    }
    function main {
      %x = input i64[n]
      %at = input i64[]
      call put(%x, %at)
      %y = result i64[n]
      return %y
    })",
                                   kind()),
                       {.dependencies = {provider}});
  const plait::Tensor x = importer.context.copy_to(0, plait::Tensor(Numbers{1, 2}));
  EXPECT_EQ(numbers_of(importer.call("main", {x, scalar(1)})), (Numbers{1, 101}));
  EXPECT_EQ(numbers_of(x), (Numbers{1, 2}));
}

TEST_P(Lending, StateIsSavedAndRestored) {
  const Lent lent(kind(), log_);
  const plait_global_info* seen = lent.module.info().globals[0];
  const plait_global_info* count = lent.module.info().globals[1];
  EXPECT_EQ(numbers_of(lent.context.read_state(count)), Numbers{10});
  lent.start("note", {scalar(5)});
  const plait::Tensor saved[] = {lent.context.read_state(seen), lent.context.read_state(count)};
  EXPECT_EQ(numbers_of(lent.call("note", {scalar(6)})), (Numbers{17, 18}));
  EXPECT_EQ(numbers_of(saved[0]), Numbers{5});

  const Context other(lent.module);
  for (const Context* context : {&lent.context, &other}) {
    context->write_state(seen, saved[0]);
    context->write_state(count, saved[1]);
    EXPECT_EQ(numbers_of(context->invoke(lent.module.function("note"), {scalar(7)})[0]),
              (Numbers{17, 19}));
  }
  EXPECT_FAILS(other.write_state(count, saved[0]), PLAIT_INVALID_ARGUMENT,
               R"(global "count": expected i64 of rank 0, got 1xi64)");
  EXPECT_FAILS(Bound().context.read_state(count), PLAIT_INVALID_ARGUMENT, "not one of");
}

}  // namespace
}  // namespace plait::compiler
