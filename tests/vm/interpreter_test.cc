#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "base/limits.h"
#include "tests/base/rejects.h"
#include "tests/vm/assembled.h"
#include "vm/invocation.h"

namespace plait::vm {
namespace {

using State = Invocation::State;
using testing::ElementsAre;
using Values = std::vector<Value>;

constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

// What the native functions share with a test.
struct Host {
  std::atomic<int> tokens = 0;
  std::vector<int64_t> log;
};

Host& host_of(const NativeCall& call) { return *static_cast<Host*>(call.host()); }

// An object that is counted while it lives.
class Token final : public Object {
 public:
  explicit Token(Host& host) : host_(host) { ++host_.tokens; }
  ~Token() override { --host_.tokens; }

 private:
  Host& host_;
};

constexpr NativeFunction kNatives[] = {
    {"token", ":r", [](NativeCall& call) { call.give(make_ref<Token>(host_of(call))); }},
    {"tokens", ":i", [](NativeCall& call) { call.give(int64_t{host_of(call).tokens}); }},
    {"pause", "i:i",
     [](NativeCall& call) {
       call.give(host_of(call).log.emplace_back(call.integer()) * 10);
       call.suspend();
     }},
    {"sum", "f*:fi",
     [](NativeCall& call) {
       const auto references = static_cast<int64_t>(call.remaining(Kind::Reference));
       double sum = 0;
       while (call.remaining(Kind::Float) != 0) sum += call.real();
       while (call.remaining(Kind::Integer) != 0) sum += static_cast<double>(call.integer());
       call.give(sum, references);
     }},
    {"length", "r:i",
     [](NativeCall& call) { call.give(std::ssize(call.object<StringObject>("a string").text())); }},
    {"last_byte", "r:i",
     [](NativeCall& call) {
       call.give(std::to_integer<int64_t>(call.object<SegmentObject>("a segment").bytes().back()));
     }},
};

// An instance whose last function is the one to run.
struct Machine {
  explicit Machine(std::string_view text) : instance(assembled(text), kNatives) {
    if (instance.initialized()) return;
    invocation.start_initializer(instance, &host);
    while (invocation.run() == State::kSuspended) EXPECT_FALSE(instance.initialized());
  }

  void start(Invocation& target, const Values& arguments = {}) {
    target.start(instance, instance.module().contents().functions.size() - 1, arguments, &host);
  }

  Values run(const Values& arguments = {}) {
    start(invocation, arguments);
    EXPECT_EQ(invocation.run(), State::kReturned);
    return {invocation.results().begin(), invocation.results().end()};
  }

  Host host;
  Instance instance;
  Invocation invocation;
};

// Runs one instruction, such as "add 1, 2".
template <typename T>
T evaluate(const std::string& instruction) {
  const char kind = std::is_same_v<T, double> ? 'f' : 'i';
  return std::get<T>(Machine(fmt::format("export @main() -> {0} {{\n{0}0 = {1}\nreturn {0}0\n}}",
                                         kind, instruction))
                         .run()[0]);
}
constexpr auto kInteger = evaluate<int64_t>;
constexpr auto kFloat = evaluate<double>;

TEST(Integers, ArithmeticWraps) {
  EXPECT_EQ(kInteger("move -7"), -7);
  EXPECT_EQ(kInteger("add 9223372036854775807, 1"), kMin);
  EXPECT_EQ(kInteger("sub -9223372036854775808, 1"), kMax);
  EXPECT_EQ(kInteger("mul 4294967296, 4294967299"), 3 * (int64_t{1} << 32));
  EXPECT_EQ(kInteger("min 3, -4"), -4);
  EXPECT_EQ(kInteger("max 3, -4"), 3);
}

TEST(Integers, AResultIsHandedOnOnlyWhereNoJumpArrives) {
  Machine machine(R"(
    export @main(i.a, i.count) -> i {
      i.b = sub i.a, 1
    ^top:
      i.b = mul i.b, 3
      i.b = sub i.b, i.a
      i.b = sub i.a, i.b
      i.count = sub i.count, 1
      jump.ne i.count, 0, ^top
      return i.b
    })");
  EXPECT_EQ(machine.run({5, 3}), Values{-38});
}

TEST(Integers, CheckedArithmeticFailsOnOverflow) {
  EXPECT_EQ(kInteger("add.checked 9223372036854775806, 1"), kMax);
  EXPECT_EQ(kInteger("mul.checked -6, 7"), -42);
  EXPECT_REJECTS(kInteger("add.checked 9223372036854775807, 1"), "+ 1 overflows");
  EXPECT_REJECTS(kInteger("mul.checked 4294967296, 4294967296"), "* 4294967296 overflows");
}

TEST(Integers, DivisionRoundsAsNamed) {
  Machine machine(R"(
    export @main(i.a, i.b) -> iiii {
      i0 = div.floor i.a, i.b
      i1 = mod.floor i.a, i.b
      i2 = div.trunc i.a, i.b
      i3 = mod.trunc i.a, i.b
      return i0, i1, i2, i3
    })");
  for (int64_t a = -7; a <= 7; ++a) {
    for (const int64_t b : {-3, -1, 1, 2, 7}) {
      const auto floor = static_cast<int64_t>(std::floor(static_cast<double>(a) / b));
      EXPECT_EQ(machine.run({a, b}), (Values{floor, a - floor * b, a / b, a % b}));
    }
  }
  EXPECT_EQ(machine.run({kMin, -1}), (Values{kMin, 0, kMin, 0}));
  for (const std::string mnemonic : {"div.floor", "mod.floor", "div.trunc", "mod.trunc"}) {
    EXPECT_REJECTS(kInteger(mnemonic + " 5, 0"), "5 is divided by zero");
  }
}

TEST(Integers, Bits) {
  EXPECT_EQ(kInteger("and 12, 10"), 8);
  EXPECT_EQ(kInteger("or 12, 10"), 14);
  EXPECT_EQ(kInteger("xor 12, 10"), 6);
  EXPECT_EQ(kInteger("shl -3, 65"), -6);
  EXPECT_EQ(kInteger("shr -8, 66"), -2);
  EXPECT_EQ(kInteger("shr.zero -1, -4"), 15);
}

TEST(Integers, ComparisonsAndJumpsAgree) {
  for (const auto& [test, expected] :
       {std::pair{"eq", "010"}, {"ne", "101"}, {"lt", "100"}, {"le", "110"}}) {
    Machine machine(fmt::format(R"(
      export @main(i.a) -> ii {{
        i0 = {0} i.a, 0
        jump.{0} i.a, 0, ^taken
        return i0, 0
      ^taken:
        return i0, 1
      }})",
                                test));
    for (const int64_t a : {-1, 0, 1}) {
      const int64_t truth = expected[a + 1] - '0';
      EXPECT_EQ(machine.run({a}), (Values{truth, truth})) << test << ' ' << a;
    }
  }
  EXPECT_EQ(kInteger("select -2, 5, 6"), 5);
  EXPECT_EQ(kInteger("select 0, 5, 6"), 6);
}

TEST(Floats, Arithmetic) {
  EXPECT_EQ(kFloat("move 1e-300"), 1e-300);
  EXPECT_EQ(kFloat("add 1.5, 0.25"), 1.75);
  EXPECT_EQ(kFloat("sub 1.5, 0.25"), 1.25);
  EXPECT_EQ(kFloat("mul 1.5, 0.25"), 0.375);
  EXPECT_EQ(kFloat("div -1.0, 0.0"), -INFINITY);
  EXPECT_EQ(kFloat("select 1, 2.0, 3.0"), 2);
  EXPECT_EQ(kFloat("select 0, 2.0, 3.0"), 3);
}

TEST(Floats, ComparisonsWithNanAreFalse) {
  EXPECT_EQ(kInteger("eq 0.0, -0.0"), 1);
  EXPECT_EQ(kInteger("lt -inf, 1.0"), 1);
  EXPECT_EQ(kInteger("lt 1.0, 1.0"), 0);
  EXPECT_EQ(kInteger("le 1.0, 1.0"), 1);
  for (const std::string test : {"eq", "lt", "le"}) EXPECT_EQ(kInteger(test + " nan, nan"), 0);
}

TEST(Floats, ConversionTruncatesAndSaturates) {
  EXPECT_EQ(kFloat("convert -3"), -3);
  EXPECT_EQ(kInteger("convert -2.9"), -2);
  EXPECT_EQ(kInteger("convert 9223372036854775808.0"), kMax);
  EXPECT_EQ(kInteger("convert -inf"), kMin);
  EXPECT_EQ(kInteger("convert nan"), 0);
}

TEST(Calls, KeepTheOrderOfMixedArgumentsAndResults) {
  Machine machine(R"(
    function @reverse(r.a, i.b, f.c, i.d) -> ifir {
      return i.d, f.c, i.b, r.a
    }
    export @main(f.c, r.a, i.b) -> rfii {
      i.b, f.c, i.d, r.a = call @reverse, r.a, i.b, f.c, 9
      return r.a, f.c, i.b, i.d
    })");
  const Ref<Object> token = make_ref<Token>(machine.host);
  EXPECT_EQ(machine.run({0.5, token, 4}), (Values{token, 0.5, 9, 4}));
  EXPECT_REJECTS(machine.run({4, token}), R"("main" has type "fri:rfii", but was given "ir")");
}

TEST(Calls, StartWithClearRegisters) {
  Machine machine(R"(
    function @dirty() -> i {
      i.count = add i.count, 1
      return i.count
    }
    export @main() -> ii {
      i0 = call @dirty
      i1 = call @dirty
      return i0, i1
    })");
  EXPECT_EQ(machine.run(), (Values{1, 1}));
}

TEST(Calls, RecurseToTheStatedDepthAndNoFurther) {
  Machine machine(R"(
    export @depth(i.n) -> i {
      jump.eq i.n, 1, ^done
      i.n = sub i.n, 1
      i.n = call @depth, i.n
      i.n = add i.n, 1
    ^done:
      return i.n
    })");
  const auto most = limits::kCallDepth;
  EXPECT_REJECTS(machine.run({most + 1}), "the stack overflows");
  EXPECT_EQ(machine.run({most}), Values{most});
}

TEST(Calls, FillTheStatedBytesOfStackAndNoMore) {
  constexpr int64_t kRegisters = 1024;
  std::string text = "export @depth(i.n) {\njump.eq i.n, 1, ^done\n";
  text += "i.n = sub i.n, 1\ncall @depth, i.n\n^done:\nreturn\n";
  // With i.n and the constant, which a frame also holds.
  for (int64_t index = 2; index < kRegisters; ++index)
    text += fmt::format("i{0} = move i{0}\n", index);
  Machine machine(text + "return\n}");
  const int64_t most = limits::kCallStackBytes / sizeof(Slot) / kRegisters;
  EXPECT_EQ(machine.run({most}), Values{});
  EXPECT_REJECTS(machine.run({most + 1}), fmt::format("the stack overflows at depth {};", most));
  EXPECT_EQ(machine.run({2}), Values{});
}

TEST(References, LiveUntilOverwrittenOrTheFunctionReturns) {
  Machine machine(R"(
    import @token ":r"
    import @tokens ":i"
    function @make() -> r {
      r.lost = call @token
      r.kept = call @token
      return r.kept
    }
    export @main() -> iiiii {
      r.a = call @make
      r.a = move r.a
      r.b = select 1, r.a, null
      i.same = eq r.a, r.b
      r.a = call @token
      i.different = eq r.a, r.b
      i.two = call @tokens
      r.b = select 0, r.a, null
      i.one = call @tokens
      i.null = eq r.b, null
      return i.same, i.different, i.two, i.one, i.null
    })");
  EXPECT_EQ(machine.run(), (Values{1, 0, 2, 1, 1}));
  EXPECT_EQ(machine.host.tokens, 0);
}

TEST(References, ConstantsNameStringsAndSegments) {
  Machine machine(R"(
    import @length "r:i"
    import @last_byte "r:i"
    segment #data 3 "0102fe"
    export @main() -> ii {
      i0 = call @length, "a\x00\"b"
      i1 = call @last_byte, #data
      return i0, i1
    })");
  EXPECT_EQ(machine.run(), (Values{4, 254}));
}

TEST(Failure, FillsInTheMessageAndDropsEveryFrame) {
  Machine machine(R"(
    import @token ":r"
    function @inner(i.n, r.held) {
      check i.n, "expected {} rows, got {}; {}", 3, i.n
      jump.eq i.n, 1, ^fine
      fail "gave up"
    ^fine:
      return
    }
    export @main(i.n) {
      r0 = call @token
      call @inner, i.n, r0
      return
    })");
  EXPECT_REJECTS(machine.run({0}), "expected 3 rows, got 0; {}");
  EXPECT_REJECTS(machine.run({2}), "gave up");
  EXPECT_EQ(machine.host.tokens, 0);
  EXPECT_EQ(machine.run({1}), Values{});
}

TEST(Imports, TakeVariadicArguments) {
  Machine machine(R"(
    import @sum "f*:fi"
    export @main(f.x) -> fi {
      f.x, i0 = call @sum, f.x, 2, null, 0.25, "text", 30
      return f.x, i0
    })");
  EXPECT_EQ(machine.run({0.5}), (Values{32.75, 2}));
}

TEST(Imports, MustMatchByNameAndType) {
  EXPECT_REJECTS(Machine(R"(import @tokn ":r")"),
                 R"(imports "tokn", which nothing provides (did you mean "token"?))");
  EXPECT_REJECTS(Machine(R"(import @token "i:r")"), R"(with type "i:r", but its type is ":r")");
}

TEST(Imports, RefuseTheWrongKindOfObject) {
  Machine machine(R"(
    import @length "r:i"
    export @main(r0) {
      i0 = call @length, r0
      return
    })");
  EXPECT_REJECTS(machine.run({Ref<Object>()}), "length: expected a string, got null");
  EXPECT_REJECTS(machine.run({make_ref<Token>(machine.host)}), "got another kind of object");
}

constexpr std::string_view kPauses = R"(
  import @pause "i:i"
  import @token ":r"
  function @twice(i.n) -> i {
    r.held = call @token
    i.n = call @pause, i.n
    i.n = call @pause, i.n
    return i.n
  }
  export @main(i.n) -> i {
    i.result = call @twice, i.n
    i.result = add i.result, i.n
    return i.result
  })";

TEST(Suspension, GoesOnInsideANestedCallOnAnotherThread) {
  Machine machine(kPauses);
  Invocation& invocation = machine.invocation;
  machine.start(invocation, {3});
  EXPECT_EQ(invocation.run(), State::kSuspended);
  EXPECT_THAT(machine.host.log, ElementsAre(3));
  std::thread([&] { EXPECT_EQ(invocation.run(), State::kSuspended); }).join();
  EXPECT_EQ(invocation.run(), State::kReturned);
  EXPECT_THAT(machine.host.log, ElementsAre(3, 30));
  EXPECT_THAT(invocation.results(), ElementsAre(Value(303)));
}

TEST(Suspension, MayEndInResetOrCancellation) {
  Machine machine(kPauses);
  Invocation other;
  for (Invocation* invocation : {&machine.invocation, &other}) {
    machine.start(*invocation, {1});
    EXPECT_EQ(invocation->run(), State::kSuspended);
  }
  EXPECT_EQ(machine.host.tokens, 2);
  machine.invocation.reset();
  other.cancel();
  EXPECT_REJECTS(other.run(), "cancelled in function \"twice\"");
  EXPECT_EQ(machine.host.tokens, 0);
}

TEST(Loop, CountsWhateverItsBodyLeavesBehind) {
  for (const auto& [body, expected] : std::vector<std::pair<std::string, int64_t>>{
           {"i.a = add i.a, i.trip", 18},
           {"i.a = add i.trip, i.a", 18},
           {"i.b = mul i.a, 2\ni.a = xor i.b, i.trip", 9},
           {"i.a = add i.a, 1\ni.b = add i.b, 9", 4},
           {"i.a = add i.trip, 100\ni.trip = add i.trip, 1", 108},
           {"i.a = add i.a, 1\njump.eq i.trip, 3, ^end\ni.a = mul i.a, 2\n^end:", 18},
           {"i.a = max i.a, i.trip\ni.a = add i.a, 1", 10},
       }) {
    Machine machine(fmt::format(
        "export @main(i.n) -> i {{\n^top:\n{}\ni.trip = loop 3, i.n, ^top\nreturn i.a\n}}", body));
    machine.start(machine.invocation, {12});
    EXPECT_EQ(machine.invocation.run(), State::kReturned);
    EXPECT_THAT(machine.invocation.results(), ElementsAre(Value(expected))) << body;

    machine.start(machine.invocation, {12});
    int pauses = 0;
    for (int64_t allowance = 0; machine.invocation.run(&allowance) == State::kPaused; ++pauses) {
      allowance = 0;
    }
    EXPECT_GE(pauses, 2) << body;
    EXPECT_THAT(machine.invocation.results(), ElementsAre(Value(expected))) << body;
  }
}

TEST(Allowance, PausesRecursion) {
  Machine machine(R"(export @main(i.n) -> i {
    jump.eq i.n, 0, ^end
    i.less = sub i.n, 1
    i.sum = call @main, i.less
    i.n = add i.n, i.sum
  ^end:
    return i.n
  })");
  machine.start(machine.invocation, {10});
  int64_t allowance = 4;
  EXPECT_EQ(machine.invocation.run(&allowance), State::kPaused);
  EXPECT_EQ(machine.invocation.run(), State::kReturned);
  EXPECT_THAT(machine.invocation.results(), ElementsAre(Value(int64_t{55})));
}

TEST(Cancellation, StopsEndlessLoopsAndRecursion) {
  for (const char* body : {"^top:\njump ^top", "^top:\ni0 = loop 0, 1, ^top\nreturn",
                           "^top:\ni1 = add i1, 1\ni0 = loop 0, 1, ^top\nreturn",
                           "^top:\ni0 = move 0\njump.le i0, 0, ^top\nreturn",
                           ("jump.eq i.n, 0, ^end\ni.n = sub i.n, 1\ncall @main, i.n\n"
                            "call @main, i.n\n^end:\nreturn")}) {
    Machine machine(fmt::format("export @main(i.n) {{\n{}\n}}", body));
    machine.start(machine.invocation, {100});
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      machine.invocation.cancel();
    });
    EXPECT_REJECTS(machine.invocation.run(), "cancelled");
  }
}

constexpr std::string_view kGlobals = R"(
  import @token ":r"
  import @pause "i:i"
  global $step i
  global $total f mutable
  global $last r mutable
  initializer @setup() {
    i0 = call @pause, 2
    store $step, i0
    return
  }
  export @main(i.change_step) -> f {
    i.step = load $step
    jump.eq i.change_step, 0, ^count
    store $step, 0
  ^count:
    r.old = load $last
    r.new = call @token
    store $last, r.new
    f.step = convert i.step
    f.total = load $total
    f.total = add f.total, f.step
    store $total, f.total
    return f.total
  })";

TEST(Globals, BelongToTheirInstance) {
  Machine one(kGlobals), other(kGlobals);
  EXPECT_EQ(one.run({0}), Values{20.0});
  EXPECT_EQ(one.run({0}), Values{40.0});
  EXPECT_EQ(other.run({0}), Values{20.0});
  EXPECT_EQ(one.host.tokens, 1);
}

TEST(Globals, AreConstantAfterInitializationUnlessMutable) {
  EXPECT_REJECTS(Machine(kGlobals).run({1}), "only the initializer may store to global \"step\"");
}

TEST(Globals, KeepTheirCountsAcrossThreads) {
  Machine machine(kGlobals);
  const auto work = [&] {
    Invocation invocation;
    for (int i = 0; i < 5000; ++i) {
      machine.start(invocation, {0});
      invocation.run();
    }
  };
  {
    const std::jthread first(work), second(work);
  }
  EXPECT_EQ(machine.host.tokens, 1);
}

}  // namespace
}  // namespace plait::vm
