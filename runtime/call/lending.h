// The memory that a call's caller lets it write: destinations, and inputs that are donated.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/imports/hal_host.h"
#include "runtime/log.h"
#include "runtime/program.h"
#include "runtime/tensor_handle.h"

namespace plait::runtime {

// Replaces an input among a function's arguments by a copy, which the function may consume, and
// their fence by one that covers the copying.
void copy_input(const HalHost& host, std::span<vm::Value> arguments, size_t input);

// Its steps are in the order of a call. It keeps its memory from one call to the next.
class Lending {
 public:
  using Inputs = std::span<const Ref<TensorHandle>>;

  void accept(const Function& function, const plait_call& request, const Log& log);
  // Null for an output that has none, and empty if all are so.
  std::span<const Ref<TensorHandle>> destinations() const { return destinations_; }

  // Once the inputs have passed their checks.
  void take_donations(Inputs inputs) const noexcept;
  // Once the inputs and the destinations are defined. Copies the consumed inputs that must not be
  // written, and returns the destinations that kernels may write, for HalHost::destinations.
  std::span<const Tensor* const> prepare(const HalHost& host, Inputs inputs,
                                         std::span<vm::Value> arguments);
  // For an output that has a destination: the result as it lies there. If it must be copied, that
  // comes after `done`, which is moved on. Throws if it does not fit.
  Ref<Tensor> deliver(const HalHost& host, size_t output, const Tensor& result,
                      Ref<hal::Fence>& done) const;

  void reset() noexcept;

 private:
  void accept_destination(size_t output, TensorHandle& destination);
  [[noreturn]] void refuse(size_t output, std::string_view reason) const;
  // Null if there is none.
  const char* obstacle_to_writing(Inputs inputs, size_t input) const;
  bool is_writable_early(Inputs inputs, size_t output) const;
  bool is_donated(size_t input) const { return !donated_.empty() && donated_[input] != 0; }

  const Function* function_ = nullptr;
  const Log* log_ = nullptr;
  std::vector<uint8_t> donated_;
  std::vector<Ref<TensorHandle>> destinations_;
  std::vector<const Tensor*> direct_;
};

}  // namespace plait::runtime
