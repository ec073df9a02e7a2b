// Imports, from other modules and from the application.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <numeric>
#include <thread>

#include "tests/base/rejects.h"
#include "tests/compiler/emit/linked_session.h"

namespace plait::client {
namespace {

#include "linking_example.h"  // From docs/linking.md.

const std::string kImportOfCell = R"(
  imported function cell {
    %x = input i64[n]
    %y = result i64[n]
    return %y
  })";

// Adds one on the device, calls twice, and overwrites the first element of what comes back.
const std::string kTwice = kImportOfCell + R"(
  function main {
    %x = input i64[n]
    %more = compute i64[n] (i) %x[i] + 1
    call cell(%more)
    %y = result i64[n]
    call cell(%y)
    %z = result i64[n]
    %w = update %z set [0] = %more[0]
    return %w
  })";

std::string cell_of(const std::string& type, const std::string& body) {
  return "function cell {\n %x = input " + type + "\n %y = compute " + type + " (i) " + body +
         "\n return %y }";
}

size_t count_devices(const Session& session) {
  size_t count = 0;
  while (plait_context_device(session.context.get(), count) != nullptr) ++count;
  return count;
}

Integers unchanged(Integers list, plait_host_call*) { return list; }

TEST(Linking, DevicesWithTheSameNameAreOne) {
  const vm::ModuleImage twice = image_of(kTwice, {"cpu,memory=private"});
  for (const auto& [device, count] : {std::pair("cpu", 1), {"other=cpu,memory=private", 2}}) {
    const Module cell = load(image_of(cell_of("i64[n]", "%x[i] * 3"), {device}));
    Session session = link(twice, {cell});
    EXPECT_EQ(count_devices(session), count);
    EXPECT_EQ(read(session.call("main", {tensor({1, 2})})), (Integers{2, 27}));
    EXPECT_EQ(read(session.start("main", {tensor({1, 2, 3})})), (Integers{2, 27, 36}));
    session.module = cell;
    EXPECT_EQ(read(session.call("cell", {tensor({5})})), Integers{15});
  }
}

TEST(Linking, AResultThatIsTheInputCanBeWrittenWithoutHarm) {
  const Module middle = load(image_of(R"(
    private function same { %x = input i64[n]
      return %x }
    function cell { %x = input i64[n]
      call same(%x)
      %y = result i64[n]
      return %y })"));
  const Session session = link(image_of(kImportOfCell + R"(
    function main {
      %x = input i64[n]
      call cell(%x)
      %y = result i64[n]
      %z = update %y set [0] = 7
      return %z
    })"),
                               {middle});
  const Tensor input = tensor({1, 2});
  EXPECT_EQ(read(session.call("main", {input})), (Integers{7, 2}));
  EXPECT_EQ(read(input), (Integers{1, 2}));
}

TEST(Linking, ANumberChoosesAmongNamesakes) {
  const vm::ModuleImage second = image_of(R"(
    imported function "cell@2" { %x = input i64[n]
      %y = result i64[n]
      return %y }
    function cell { %x = input i64[n]
      call "cell@2"(%x)
      %y = result i64[n]
      return %y })");
  const Module twice = load(image_of(cell_of("i64[n]", "%x[i] * 2")));
  const Module thrice = load(image_of(cell_of("i64[n]", "%x[i] * 3")));
  EXPECT_EQ(read(link(second, {twice, thrice}).call("cell", {tensor({1})})), Integers{3});
  EXPECT_EQ(read(link(second, {twice}, {{unchanged}}).call("cell", {tensor({1})})), Integers{2});
  EXPECT_REJECTS(link(second, {twice}), "which no host function or earlier module provides");
}

TEST(Linking, PartsThatDifferOnlyInOffsetsAreOneFunction) {
  std::string text =
      kImportOfCell + "function main { %x = input i64[20] %0 = constant i64[2] [0, 0]";
  for (int n = 1; n <= 9; ++n) {
    text += fmt::format(
        "%{0}0 = compute i64[2] (i) 2 * %{1}[i] + %x[{0} + 10 - i] - %x[3] "
        "call cell(%{0}0) %{0} = result i64[2]",
        n, n - 1);
  }
  const vm::ModuleImage image = image_of(text + "return %9 }");
  EXPECT_EQ(image.contents.program->parts.size(), 2);
  Integers x(20);
  std::iota(x.begin(), x.end(), 0);
  // The sums over n of 2^(9 - n) times n + 7, and times n + 6.
  EXPECT_EQ(read(link(image, {}, {{unchanged}}).call("main", {tensor(x)})), (Integers{4590, 4079}));
}

TEST(Linking, ALongSeriesOfCallsTakesLittleMemory) {
  std::string text = kImportOfCell + "function main { %0 = input i64[n]";
  for (int n = 1; n <= 40; ++n)
    text += fmt::format(" call cell(%{}) %{} = result i64[n]", n - 1, n);
  const Module cell = load(image_of(cell_of("i64[n]", "%x[i] + 1")));
  const Session session = link(image_of(text + "return %40 }"), {cell});
  const Integers zeros(1 << 20);  // 8 MiB
  EXPECT_EQ(read(session.call("main", {tensor(zeros)})).back(), 40);
  EXPECT_EQ(read(session.start("main", {tensor(zeros)})).back(), 40);
  EXPECT_LT(plait_context_peak_bytes(session.context.get(), 0), 100 << 20);
}

TEST(Linking, SaysWhatDoesNotFit) {
  const vm::ModuleImage twice = image_of(kTwice);
  const Module pairs = load(image_of(cell_of("i64[2]", "%x[i]")));
  EXPECT_REJECTS(
      link(twice, {}, {{unchanged, "(?xi64) -> (?xi64)", "cells"}}),
      R"([2] test.plait: imports "cell" as (?xi64) -> (?xi64), which no host function or )"
      R"(earlier module provides (did you mean "cells"?))");
  EXPECT_REJECTS(link(twice, {load(image_of(cell_of("f32[4]", "%x[i]")))}),
                 "as (?xi64) -> (?xi64), but test.plait provides it as (4xf32) -> (4xf32)");
  EXPECT_REJECTS(link(twice, {}, {{unchanged, "(?xi64,i1)->()"}}),
                 "but the application provides it as (?xi64, i1) -> ()");
  EXPECT_REJECTS(link(twice, {pairs}, {{unchanged}}), "both the application and test.plait");
  EXPECT_REJECTS(link(twice, {pairs, pairs}), "is given twice");
  EXPECT_REJECTS(link(twice, {}, {{unchanged, "?xi64"}}), "signature \"?xi64\": expected one such");
  EXPECT_REJECTS(link(twice, {}, {{unchanged, "(nxi64) -> ()"}}), "\"n\" is no extent");

  EXPECT_REJECTS(link(twice, {pairs}).call("main", {tensor({1, 2, 3})}),
                 R"([8] function "cell": input 0 "x": expected 2xi64, got 3xi64)");
  const auto one = [](const Integers&, plait_host_call*) { return Integers{1}; };
  EXPECT_REJECTS(link(twice, {}, {{one}}).call("main", {tensor({1, 2})}),
                 R"(function "cell": result 0: axis 0 is 1, not 2)");
  EXPECT_REJECTS(link(twice, {}, {{one, "(?xi64) -> (2xi64)"}}).call("main", {tensor({1, 2})}),
                 "result 0 must be 2xi64, not 1xi64");
}

// Calls `cell` on devices 1, 0 and 1, and adds the last two results.
const std::string kSpread = kImportOfCell + R"(
  function main {
    %x = input i64[n]
    call cell(%x) on 1
    %a = result i64[n]
    call cell(%x) on 0
    %b = result i64[n]
    call cell(%b) on 3
    %c = result i64[n]
    %y = compute i64[n] (i) 1000 * %a[i] + %c[i] on 0 from "sum"
    return %y
  })";

// Notes the dispatches as they end, as "LABEL on DEVICE".
struct Ledger {
  static void note(void* self, const plait_dispatch_info* dispatch) {
    auto& ledger = *static_cast<Ledger*>(self);
    const std::scoped_lock lock(ledger.mutex);
    ledger.lines.push_back(fmt::format("{} on {}", dispatch->label, dispatch->device));
  }

  Session link(const vm::ModuleImage& image, const std::vector<Module>& dependencies) {
    std::vector<plait_module*> modules;
    for (const Module& module : dependencies) modules.push_back(module.get());
    return Session(image, {},
                   {.on_dispatch = note,
                    .user_data = this,
                    .dependency_count = modules.size(),
                    .dependencies = modules.data()});
  }

  std::mutex mutex;
  std::vector<std::string> lines;
};

TEST(PinnedImports, RunOnTheirDeviceWithAllThatTheyCall) {
  const Module inner = load(image_of(R"(
    function triple { %x = input i64[n]
      %tripled = compute i64[n] (i) 3 * %x[i]
      return %tripled })"));
  const Module cell = load(image_of(R"(
    imported function triple { %x = input i64[n]
      %y = result i64[n]
      return %y }
    function cell { %x = input i64[n]
      call triple(%x)
      %y = result i64[n]
      return %y })"));
  Ledger ledger;
  const Session session =
      ledger.link(image_of(kSpread, {"cpu", "cpu,memory=private"}), {inner, cell});
  EXPECT_EQ(count_devices(session), 2);
  EXPECT_EQ(read(session.call("main", {tensor({1, 2})})), (Integers{3009, 6018}));
  std::ranges::sort(ledger.lines);
  EXPECT_EQ(ledger.lines,
            (std::vector<std::string>{"sum on 0", "tripled on 0", "tripled on 1", "tripled on 1"}));
  EXPECT_EQ(read(session.start("main", {tensor({5})})), Integers{15045});
}

TEST(PinnedImports, OverlapOnDifferentDevices) {
  // The first call, on device 1, is not seen to end until the second, on device 0, has.
  std::atomic<bool> second_has_ended = false;
  const auto hold = [](void* flag, const plait_dispatch_info* dispatch) {
    auto& ended = *static_cast<std::atomic<bool>*>(flag);
    if (dispatch->device == 1) return ended.wait(false);
    ended = true;
    ended.notify_all();
  };
  const Module cell = load(image_of(cell_of("i64[n]", "%x[i] * 3")));
  plait_module* const dependency = cell.get();
  const Session session(image_of(kSpread, {"cpu", "cpu"}), {},
                        {.on_dispatch = hold,
                         .user_data = &second_has_ended,
                         .dependency_count = 1,
                         .dependencies = &dependency});
  EXPECT_EQ(read(session.start("main", {tensor({1})})), Integers{3009});
}

TEST(PinnedImports, ShareTheirStateAndKeepItsOrder) {
  const Module cell = load(image_of(R"(
    global count = zeros i64[]
    function cell { %x = input i64[n]
      %count = load count i64[]
      %next = compute i64[] () %count[] + 1
      store count = %next
      %y = compute i64[n] (i) 10 * %x[i] + %next[]
      return %y })"));
  const Session session = link(image_of(kSpread, {"cpu", "cpu,memory=private,slow=50"}), {cell});
  EXPECT_EQ(read(session.start("main", {tensor({0})})), Integers{1023});
  EXPECT_EQ(read(session.call("main", {tensor({0})})), Integers{4056});
}

TEST(PinnedImports, MayBeHostFunctions) {
  const Session session = link(image_of(kSpread, {"cpu", "cpu,memory=private"}), {}, {{unchanged}});
  EXPECT_EQ(read(session.call("main", {tensor({1, 2})})), (Integers{1001, 2002}));
}

TEST(HostFunctions, TheDocumentedOneWorksAndFails) {
  Session session = link(image_of(kTwice, {"cpu,memory=private"}), {}, {{unchanged}});
  plait_context* context = nullptr;
  check(link_square(session.module.get(), &context));
  session.context = {context, plait_context_release};
  EXPECT_REJECTS(read(session.start("main", {tensor({1, 99})})),
                 R"([8] host function "cell": too large)");
  EXPECT_EQ(read(session.call("main", {tensor({1, 2})})), (Integers{2, 81}));
}

TEST(HostFunctions, AreCalledInOrderAfterTheWaitFenceThoughNothingUsesThem) {
  std::vector<Integers> seen;
  const auto note = [&](const Integers& list, plait_host_call*) { return seen.emplace_back(list); };
  const Session session = link(image_of(kImportOfCell + R"(
    private function log {
      arguments trip
      %t = compute i64[1] (i) trip
      call cell(%t)
      %unused = result i64[1]
      return i64(trip < 1), trip + 1
    }
    function main {
      %x = input i64[n]
      call cell(%x)
      %unused = result i64[n]
      call log(0) while true defines trips
      return %x
    })"),
                               {}, {{note}});
  const Semaphore timeline = semaphore();
  Integers late = {0};
  session.start("main", {borrow(late)}, {timeline, 1}, {timeline, 2});
  late[0] = 9;
  signal(timeline, 1);
  wait(timeline, 2);
  EXPECT_EQ(seen, (std::vector<Integers>{{9}, {0}, {1}}));
}

TEST(HostFunctions, LearnOfTimeoutsAndCancellation) {
  const Token token = cancel_token();
  const auto dawdle = [&](const Integers& list, plait_host_call* call) {
    if (list[0] == 2) plait_cancel(token.get());
    for (; list[0] > 0; std::this_thread::yield()) check(plait_host_call_poll(call));
    return list;
  };
  const Session session = link(image_of(kTwice), {}, {{dawdle}});
  EXPECT_REJECTS(session.with(20'000'000).call("main", {tensor({0})}), "timed out after 20 ms");
  EXPECT_REJECTS(read(session.with(0, token).start("main", {tensor({1})})),
                 "was cancelled while host was");
  EXPECT_EQ(read(session.call("main", {tensor({-1})})), Integers{0});
}

TEST(HostFunctions, AreReleasedOnceTheLastCallHasEnded) {
  auto witness = std::make_shared<std::promise<void>>();
  const std::future<void> released = witness->get_future();
  Session session = link(image_of(kTwice), {},
                         {{[kept = std::move(witness)](Integers list, auto) { return list; }}});
  const Semaphore go = semaphore();
  const Tensor result = session.start("main", {tensor({1})}, {go});
  session.context.reset();
  EXPECT_EQ(released.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  signal(go, 1);
  EXPECT_EQ(read(result), Integers{2});
  released.wait();
}

}  // namespace
}  // namespace plait::client
