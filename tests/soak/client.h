// One thread of the soak, which does what a careless server would, and checks each outcome.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "tests/soak/workload.h"

namespace plait::soak {

// What the clients share. Thread-safe.
class Stage {
 public:
  explicit Stage(const Module& module);

  // The pairs of devices that this machine can bind. Each has a context that lasts for the whole
  // run, where growth has time to show, and may have one that the clients keep replacing.
  size_t size() const { return lasting_.size(); }
  std::shared_ptr<Workload> lasting(size_t pair) const { return lasting_[pair]; }
  // The lasting one if there is no other.
  std::shared_ptr<Workload> passing(size_t pair);
  // `context` may be null.
  void replace(size_t pair, std::shared_ptr<Workload> context);
  // Has another thread cancel it, whenever that next calls cancel_posted().
  void post(std::shared_ptr<CancelToken> token);
  void cancel_posted();

  const Module& module;
  // How many calls have ended with each code.
  std::array<std::atomic<int64_t>, PLAIT_INTERNAL + 1> outcomes = {};
  std::atomic<int64_t> contexts_made = 0;

 private:
  std::vector<std::shared_ptr<Workload>> lasting_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Workload>> passing_;
  std::vector<std::shared_ptr<CancelToken>> posted_;
};

class Client {
 public:
  struct Activity {
    std::string text;
    std::chrono::steady_clock::time_point since;
  };

  Client(Stage& stage, uint64_t seed, int number);

  // These throw std::exception if anything is wrong.
  void act();
  void make_huge_request();
  // Releases its own context and the passing ones. The text of its activity is then empty.
  void rest();

  // For any thread.
  Activity activity() const;

 private:
  using Codes = std::initializer_list<plait_code>;

  // What may end a call early.
  struct Limit {
    CallOptions options;
    std::shared_ptr<CancelToken> token;
  };

  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  bool one_in(int64_t count) { return below(count) == 0; }
  Numbers random_input();
  Request random_request(const Numbers& x);
  // Unless it is `certain`, there may be none.
  Limit random_limit(bool certain);
  void announce(std::string text);
  bool uses(std::string_view word) const;

  // Runs `action`, and gives the code that it ends with. Throws unless that is one of `allowed`, or
  // comes of `limit`, or of a failure that another client may have injected.
  plait_code attempt(const Limit& limit, Codes allowed, const std::function<void()>& action);

  void make_one_call();
  void make_chain_of_calls();
  void stop_endless_call();
  void inject_failure();
  void use_state();
  void change_context();

  Stage& stage_;
  std::mt19937_64 random_;
  int64_t turn_ = 0;
  std::shared_ptr<Workload> own_;
  int64_t own_ticks_ = 0;
  std::shared_ptr<Workload> context_;  // Of this turn.
  std::vector<std::string> devices_;   // Its specs, which outlast it.

  mutable std::mutex mutex_;
  Activity activity_;
};

}  // namespace plait::soak
