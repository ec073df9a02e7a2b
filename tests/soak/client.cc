#include "tests/soak/client.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace plait::soak {
namespace {

using std::chrono::microseconds;

// With the longest input, a few calls pass these budgets together. The results that eight clients
// can hold still leave room for one.
const std::vector<std::string> kDevicePairs[] = {
    {"cpu,threads=2,spin=0", "cpu,threads=1,spin=0"},
    {"cpu,threads=1,memory=private,spin=0", "cpu,threads=2,queues=2,memory=private,spin=0"},
    {"cpu,threads=0", "cpu,threads=0,memory=private"},
    {"cpu,threads=1,shuffle=1,spin=0", "cpu,threads=1,memory=private,shuffle=2,spin=0"},
    {"cpu,threads=2,memory=private,budget=1MiB,spin=0", "cpu,threads=1,budget=1MiB,spin=0"},
    {"cpu,threads=1,spin=0", "vulkan"},
    {"cuda:0", "cuda:1"},
    {"vulkan,budget=1MiB", "cuda"},
    {"cuda,budget=1MiB", "cpu,threads=1,memory=private,spin=0"},
};
constexpr size_t kPairForHugeRequest = 1;
constexpr int64_t kLongestInput = 3000;
constexpr int64_t kLongestInputOnGpus = 300;
constexpr int64_t kBeyondBudgets = 200'000;
constexpr int64_t kHugeInput = 8 << 20;
constexpr int64_t kMostTicks = 100;
constexpr int64_t kCanary = 0x5a5a5a5a;

void require(bool condition, std::string_view complaint) {
  if (!condition) throw std::logic_error(std::string(complaint));
}

void require_result(const Tensor& result, const Numbers& expected) {
  require(result.to_vector<int64_t>() == expected, "a wrong result");
}

// Makes one of the next calls of the emulated libcuda that make something run out of memory.
void exhaust_emulator(int64_t calls) {
  static void* const kLibrary = dlopen("libcuda.so.1", RTLD_NOW);
  void* set = kLibrary != nullptr ? dlsym(kLibrary, "plait_emulated_cuda_set") : nullptr;
  if (set != nullptr) reinterpret_cast<bool (*)(const char*, int64_t)>(set)("exhaust_at", calls);
}

}  // namespace

Stage::Stage(const Module& module) : module(module) {
  for (const std::vector<std::string>& pair : kDevicePairs) {
    if (!are_present(pair)) continue;
    // One at a time, as ThreadSanitizer cannot see how lavapipe's LLVM orders its first use.
    const Workload& first = *lasting_.emplace_back(std::make_shared<Workload>(module, pair));
    require_result(first.call({"ladder"}, Tensor(Numbers{1})), {6});
  }
  passing_.resize(size());
}

std::shared_ptr<Workload> Stage::passing(size_t pair) {
  const std::scoped_lock lock(mutex_);
  return passing_[pair] ? passing_[pair] : lasting_[pair];
}

void Stage::replace(size_t pair, std::shared_ptr<Workload> context) {
  const std::scoped_lock lock(mutex_);
  std::swap(passing_[pair], context);
}

void Stage::post(std::shared_ptr<CancelToken> token) {
  const std::scoped_lock lock(mutex_);
  posted_.push_back(std::move(token));
}

void Stage::cancel_posted() {
  std::unique_lock lock(mutex_);
  const auto tokens = std::exchange(posted_, {});
  lock.unlock();
  for (const auto& token : tokens) token->cancel();
}

Client::Client(Stage& stage, uint64_t seed, int number)
    : stage_(stage), random_(seed * 1000 + number) {
  announce("starting");
}

void Client::rest() {
  announce("releasing its contexts");
  own_ = nullptr;
  for (size_t pair = 0; pair < stage_.size(); ++pair) stage_.replace(pair, nullptr);
  const std::scoped_lock lock(mutex_);
  activity_.text.clear();
}

Client::Activity Client::activity() const {
  const std::scoped_lock lock(mutex_);
  return activity_;
}

void Client::announce(std::string text) {
  text = fmt::format("turn {} on {}: {}", turn_, fmt::join(devices_, " and "), text);
  const std::scoped_lock lock(mutex_);
  activity_ = {std::move(text), std::chrono::steady_clock::now()};
}

bool Client::uses(std::string_view word) const {
  return std::ranges::any_of(devices_,
                             [&](const std::string& spec) { return spec.find(word) != spec.npos; });
}

Numbers Client::random_input() {
  const int64_t longest = uses("cuda") || uses("vulkan") ? kLongestInputOnGpus : kLongestInput;
  Numbers x(below(one_in(3) ? 5 : longest));
  for (int64_t& element : x) element = below(1000);
  return x;
}

Request Client::random_request(const Numbers& x) {
  const std::string& name = Request::functions()[below(std::ssize(Request::functions()))];
  return {name, name == "pick" && !x.empty() ? below(std::ssize(x)) : below(5)};
}

Client::Limit Client::random_limit(bool certain) {
  Limit limit;
  if (!certain && one_in(2)) return limit;
  if (one_in(2)) {
    limit.options.timeout = microseconds(1 + below(int64_t{1} << below(14)));
    return limit;
  }
  limit.token = std::make_shared<CancelToken>();
  limit.options.cancel_token = *limit.token;
  stage_.post(limit.token);
  return limit;
}

plait_code Client::attempt(const Limit& limit, Codes allowed, const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    const plait_code code = error.code();
    const auto says = [&](const char* word) { return std::strstr(error.what(), word) != nullptr; };
    // NCCL reports a lack of memory as a failure of its own.
    const bool is_injected =
        uses("cuda") && (code == PLAIT_RESOURCE_EXHAUSTED ? !says("budget") : says("nccl"));
    if (std::ranges::count(allowed, code) == 0 && !(code == PLAIT_CANCELLED && limit.token) &&
        !(code == PLAIT_DEADLINE_EXCEEDED && limit.options.timeout.count() != 0) && !is_injected) {
      throw;
    }
    ++stage_.outcomes[code];
    return code;
  }
  require(std::ranges::count(allowed, PLAIT_OK) != 0, "a call that had to fail has succeeded");
  ++stage_.outcomes[PLAIT_OK];
  return PLAIT_OK;
}

void Client::act() {
  ++turn_;
  stage_.cancel_posted();
  const size_t pair = below(std::ssize(stage_));
  context_ = own_ && one_in(4) ? own_ : one_in(2) ? stage_.lasting(pair) : stage_.passing(pair);
  devices_ = context_->devices();
  const int64_t choice = below(200);
  if (choice < 70) {
    make_one_call();
  } else if (choice < 120) {
    make_chain_of_calls();
  } else if (choice < 135) {
    stop_endless_call();
  } else if (choice < 160) {
    inject_failure();
  } else if (choice < 199) {
    use_state();
  } else {
    change_context();
  }
  context_ = nullptr;
}

// The memory that it lends is the application's again as soon as the call has ended.
void Client::make_one_call() {
  const Numbers x = random_input();
  const Request request = random_request(x);
  const Numbers expected = request.result_for(x);
  Limit limit = random_limit(false);
  const bool blocks = one_in(2);
  announce(fmt::format("{} of {}, {}", request.function, x.size(), blocks ? "blocking" : "fenced"));
  Numbers lent = x, room(x.size());
  const bool has_destination = one_in(3);
  const plait_code code = attempt(limit, {PLAIT_OK}, [&] {
    const Tensor input = Tensor::wrap(lent.data(), lent.size(), {std::ssize(x)});
    const Tensor destination = Tensor::wrap(room.data(), room.size(), {std::ssize(x)});
    if (has_destination) limit.options.destinations = {destination};
    if (one_in(4)) limit.options.donated = {0};
    const Fence none;
    require_result(context_->call(request, input, limit.options, blocks ? nullptr : &none),
                   expected);
    require(!has_destination || room == expected, "the destination is wrong");
  });
  if (code == PLAIT_OK || !has_destination) return;

  std::ranges::fill(room, kCanary);
  attempt({}, {PLAIT_OK}, [&] { require_result(context_->call(request, Tensor(x)), expected); });
  require(std::ranges::count(room, kCanary) == std::ssize(room),
          "a call has written its destination after it ended");
}

// Each takes the result of the one before, and all is let go of while they wait for a gate.
void Client::make_chain_of_calls() {
  Numbers expected = random_input();
  const Limit limit = random_limit(false);
  const int64_t links = 1 + below(3), fate = below(8);
  announce(fmt::format("{} calls of {} behind a gate of fate {}", links, expected.size(), fate));
  const plait_code ending = fate == 0 ? PLAIT_NOT_FOUND : fate == 1 ? PLAIT_CANCELLED : PLAIT_OK;
  attempt(limit, {ending}, [&] {
    Semaphore gate;
    const Semaphore done;
    Tensor value(expected);
    for (int64_t link = 0; link < links; ++link) {
      Request request = random_request(expected);
      // A result may start with one of the numbers that the host function takes for an order.
      if (link != 0 && request.function == "relay") request.function = "ladder";
      const Fence wait = link == 0 ? Fence(gate.at(1)) : Fence();
      value = context_->call(request, value, limit.options, &wait,
                             link + 1 == links ? Fence(done.at(1)) : Fence());
      expected = request.result_for(expected);
    }
    if (context_ == own_ && one_in(100)) own_ = nullptr;
    context_ = nullptr;
    if (fate == 0) check(plait_semaphore_fail(gate, PLAIT_NOT_FOUND, "the gate has failed"));
    fate <= 1 ? gate.reset() : gate.signal(1);
    Fence(done.at(1)).wait();
    require_result(value, expected);
  });
}

void Client::stop_endless_call() {
  const Limit limit = random_limit(true);
  const bool blocks = one_in(2), on_host = one_in(3);
  announce(fmt::format("an endless {}, {}", on_host ? "host function" : "loop",
                       blocks ? "blocking" : "fenced"));
  attempt(limit, {}, [&] {
    const Fence none;
    const Tensor input(on_host ? Numbers{kBlocked} : random_input());
    context_
        ->call({on_host ? "relay" : "repeat", kEndless}, input, limit.options,
               blocks ? nullptr : &none)
        .read();
  });
}

void Client::inject_failure() {
  const int64_t kind = below(5);
  const Fence none;
  const Fence* const wait = one_in(2) ? &none : nullptr;
  announce(fmt::format("failure {}, {}", kind, wait == nullptr ? "blocking" : "fenced"));
  const auto fails = [&](plait_code code, const Request& request, const Tensor& x) {
    attempt({}, {code}, [&] { context_->call(request, x, {}, wait).read(); });
  };
  if (kind == 0) fails(PLAIT_FAILED_CHECK, {"pick", 7}, Tensor(Numbers(1 + below(7))));
  if (kind == 1) fails(PLAIT_FAILED_CHECK, {"relay"}, Tensor(Numbers{kRefused, 1}));
  if (kind == 2) fails(PLAIT_INVALID_ARGUMENT, {"ladder"}, Tensor(Numbers(4), {2, 2}));
  if (kind == 3 && uses("budget")) {
    fails(PLAIT_RESOURCE_EXHAUSTED, {"ladder"}, Tensor(Numbers(kBeyondBudgets)));
  }
  if (kind == 4 && uses("cuda")) exhaust_emulator(1 + below(20));
}

// Others tick and reset a shared state too, so only that of its own context has a known count.
void Client::use_state() {
  const Limit limit = one_in(3) ? random_limit(true) : Limit();
  const bool is_own = context_ == own_;
  const Fence none;
  const Fence* const wait = one_in(2) ? &none : nullptr;
  announce(fmt::format("a tick, {}", wait == nullptr ? "blocking" : "fenced"));
  int64_t ticks = 0;
  const plait_code code = attempt(limit, {PLAIT_OK, is_own ? PLAIT_OK : PLAIT_DATA_LOSS}, [&] {
    const Tensor summary = context_->call({"tick", kTrips}, nullptr, limit.options, wait);
    ticks = ticks_in(summary.to_vector<int64_t>()).value_or(-1);
    require(ticks > 0, "a tick has seen a mix of states");
    require(!is_own || ticks == ++own_ticks_, "a tick has been lost or repeated");
  });
  if (code == PLAIT_OK && ticks < kMostTicks) return;
  const bool is_kept =
      code != PLAIT_OK && attempt({}, {PLAIT_OK, PLAIT_DATA_LOSS}, [&] {
                            ticks = context_->ticks();
                            require(!is_own || ticks == own_ticks_, "a failed tick has counted");
                          }) == PLAIT_OK;
  if (is_kept) return;
  context_->reset_state();
  if (is_own) own_ticks_ = 0;
}

// Other clients may be in the middle of calls of the one that it replaces.
void Client::change_context() {
  const size_t pair = below(std::ssize(stage_));
  devices_ = stage_.lasting(pair)->devices();
  announce("making a context");
  Limit limit = one_in(4) ? random_limit(true) : Limit();
  limit.options.timeout = {};
  attempt(limit, {PLAIT_OK}, [&] {
    auto made = std::make_shared<Workload>(
        stage_.module, devices_, plait_context_options{.cancel_token = limit.options.cancel_token});
    ++stage_.contexts_made;
    if (one_in(2)) return stage_.replace(pair, std::move(made));
    own_ = std::move(made);
    own_ticks_ = 0;
  });
}

// The context stays, so nothing but its pools' own doing gives the memory back.
void Client::make_huge_request() {
  const std::shared_ptr<Workload> context = stage_.lasting(kPairForHugeRequest);
  devices_ = context->devices();
  announce("a huge request");
  const Numbers x(kHugeInput, 1);
  const Request request = {"ladder"};
  attempt({}, {PLAIT_OK},
          [&] { require_result(context->call(request, Tensor(x)), request.result_for(x)); });
}

}  // namespace plait::soak
