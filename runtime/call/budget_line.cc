#include "runtime/call/budget_line.h"

#include <algorithm>
#include <utility>

#include "base/kernel_abi.h"

namespace plait::runtime {

Ref<BudgetLine> BudgetLine::of(const Binding& binding) {
  Ref<BudgetLine> line;
  for (int64_t index = 0; index < std::ssize(binding.descriptions()); ++index) {
    const hal::Device& device = *binding.device(index);
    const std::optional<int64_t>& budget = device.info().budget;
    if (!budget) continue;
    if (!line) line = make_ref<BudgetLine>();
    line->budgets_.push_back(
        {&device, Ref(&device.buffers()), *budget, device.buffers().use().in_use});
  }
  return line;
}

bool BudgetLine::concerns(const hal::Device* device) const {
  return device == nullptr || std::ranges::count(budgets_, device, &Budget::device) != 0;
}

Ref<hal::Fence> BudgetLine::wake_first() {
  return places_.first != nullptr ? std::move(places_.first->wake_) : nullptr;
}

BudgetPlace::BudgetPlace(Ref<BudgetLine> line)
    : line_(std::move(line)), scratch_(&line_->timelines_.blocks(), line_->budgets_.size()) {}

BudgetPlace::~BudgetPlace() {
  step_aside();
  std::unique_lock lock(line_->mutex_);
  for (size_t i = 0; i < scratch_.size(); ++i) line_->budgets_[i].scratch -= scratch_[i];
  if (stage_ != Stage::kRunning) return;
  --line_->running_;
  const Ref<hal::Fence> next = line_->wake_first();
  lock.unlock();
  hal::resolve(hal::timepoints_of(next.get()));
}

Ref<hal::Fence> BudgetPlace::ask(const hal::Device* device, int64_t bytes) {
  const std::scoped_lock lock(line_->mutex_);
  return ask_locked(device, bytes);
}

Ref<hal::Fence> BudgetPlace::ask_for_scratch(const hal::Device& device, int64_t bytes) {
  const std::scoped_lock lock(line_->mutex_);
  if (Ref<hal::Fence> later = ask_locked(&device, bytes)) return later;
  for (size_t i = 0; i < scratch_.size(); ++i) {
    BudgetLine::Budget& budget = line_->budgets_[i];
    if (budget.device != &device) continue;
    // A loop asks on each trip, and more than the whole budget would mean nothing.
    const int64_t more = std::min(bytes, budget.limit - scratch_[i]);
    scratch_[i] += more;
    budget.scratch += more;
  }
  return nullptr;
}

Ref<hal::Fence> BudgetPlace::ask_locked(const hal::Device* device, int64_t bytes) {
  bool is_short = false;
  for (const BudgetLine::Budget& budget : line_->budgets_) {
    if (device != nullptr && budget.device != device) continue;
    if (bytes < 0 || bytes > budget.limit - budget.resident) {
      if (device != nullptr) return nullptr;
      continue;
    }
    const int64_t room = budget.limit - budget.pool->use().in_use - budget.scratch;
    is_short |= bytes > (room & -kBufferAlignment);
  }
  if (stage_ == Stage::kOutside) {
    line_->places_.append(*this);
    stage_ = Stage::kInLine;
  }
  if (line_->places_.first == this && (!is_short || line_->running_ == 0)) return nullptr;
  return wake_ = line_->timelines_.one_shot();
}

void BudgetPlace::step_aside() noexcept {
  std::unique_lock lock(line_->mutex_);
  if (stage_ != Stage::kInLine) return;
  const bool was_first = line_->places_.first == this;
  line_->places_.remove(*this);
  stage_ = was_first ? Stage::kRunning : Stage::kOutside;
  line_->running_ += was_first ? 1 : 0;
  // Its own fence has a callback, which would otherwise be kept for ever.
  const Ref<hal::Fence> own = std::move(wake_);
  const Ref<hal::Fence> next = was_first ? line_->wake_first() : nullptr;
  lock.unlock();
  hal::resolve(hal::timepoints_of(own.get()));
  hal::resolve(hal::timepoints_of(next.get()));
}

}  // namespace plait::runtime
