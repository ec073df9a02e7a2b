#include "runtime/call/lending.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace plait::runtime {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  const bool are_in_one_space = (a.buffer()->host_reaches() && b.buffer()->host_reaches()) ||
                                a.buffer()->heap() == b.buffer()->heap();
  return are_in_one_space && std::max(a.address(), b.address()) <
                                 std::min(a.address() + a.bytes(), b.address() + b.bytes());
}

Ref<Tensor> tensor_like(const HalHost& host, const Tensor& model, Ref<hal::Buffer> buffer,
                        int64_t offset) {
  hal::BlockPool& blocks = host.binding.timelines().blocks();
  return Ref(new (blocks)
                 Tensor(&blocks, std::move(buffer), offset, model.element_type(), model.shape()));
}

}  // namespace

void copy_input(const HalHost& host, std::span<vm::Value> arguments, size_t input) {
  const Tensor& source = *object_in<Tensor>(arguments[1 + input]);
  const hal::Buffer& buffer = *source.buffer();
  hal::Device& device = host.binding.device_near(host.binding.holder_of(buffer), buffer);
  Ref<Tensor> copy = tensor_like(host, source, device.allocate(source.bytes()), 0);
  arguments[0] =
      Ref<Object>(host.copy(object_in<hal::Fence>(arguments[0]), source, *copy->buffer()));
  arguments[1 + input] = Ref<Object>(std::move(copy));
}

void Lending::accept(const Function& function, const plait_call& request, const Log& log) {
  function_ = &function;
  log_ = &log;
  if (request.donated != nullptr) {
    donated_.assign(request.donated, request.donated + request.input_count);
  }
  for (size_t i = 0; request.destinations != nullptr && i < request.output_count; ++i) {
    auto* destination = static_cast<TensorHandle*>(request.destinations[i]);
    if (destination != nullptr) accept_destination(i, *destination);
  }
}

void Lending::accept_destination(size_t output, TensorHandle& destination) {
  destinations_.resize(function_->output_count);
  destinations_[output] = Ref(&destination);
  try {
    destination.enter();
  } catch (const Error& error) {
    throw error.at(fmt::format("the destination of output {}", output));
  }
  const auto type = static_cast<ElementType>(function_->outputs[output]->element_type);
  if (destination.element_type() != type) {
    refuse(output,
           fmt::format("is of {}, not of {}", name_of(destination.element_type()), name_of(type)));
  }
  const Tensor* tensor = destination.tensor();
  if (tensor != nullptr && !tensor->buffer()->writable()) refuse(output, "is read-only");
  destination.expect_changes();
}

void Lending::refuse(size_t output, std::string_view reason) const {
  reject("output {} {}: the destination {}", output, quote(function_->outputs[output]->name),
         reason);
}

void Lending::take_donations(Inputs inputs) const noexcept {
  for (size_t i = 0; i < donated_.size(); ++i) {
    if (is_donated(i)) inputs[i]->give_up();
  }
}

const char* Lending::obstacle_to_writing(Inputs inputs, size_t input) const {
  const Tensor& tensor = *inputs[input]->tensor();
  if (!is_donated(input)) return "is not donated";
  if (!tensor.buffer()->writable()) return "is read-only";
  if (!inputs[input]->is_readers_own()) return "is still in use";
  for (size_t other = 0; other < inputs.size(); ++other) {
    if (other != input && overlap(tensor, *inputs[other]->tensor())) return "overlaps another";
  }
  return nullptr;
}

// Kernels may write a result before they have read all the inputs.
bool Lending::is_writable_early(Inputs inputs, size_t output) const {
  const Tensor& tensor = *destinations_[output]->tensor();
  if (!tensor.buffer()->writable()) refuse(output, "is read-only");
  for (size_t other = 0; other < output; ++other) {
    if (!destinations_[other] || !overlap(tensor, *destinations_[other]->tensor())) continue;
    refuse(output, fmt::format("overlaps that of output {}", other));
  }
  bool is_apart = true;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!overlap(tensor, *inputs[input]->tensor())) continue;
    if (is_donated(input)) refuse(output, fmt::format("overlaps the donated input {}", input));
    is_apart = false;
  }
  return is_apart;
}

std::span<const Tensor* const> Lending::prepare(const HalHost& host, Inputs inputs,
                                                std::span<vm::Value> arguments) {
  for (size_t i = 0; i < destinations_.size(); ++i) {
    const bool is_direct = destinations_[i] && is_writable_early(inputs, i);
    direct_.push_back(is_direct ? destinations_[i]->tensor() : nullptr);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const char* obstacle =
        function_->inputs[i]->consumed != 0 ? obstacle_to_writing(inputs, i) : nullptr;
    if (obstacle == nullptr) continue;
    log_->write(PLAIT_LOG_WARNING, "{}: input {} is copied, as it {}", function_->name, i,
                obstacle);
    copy_input(host, arguments, i);
  }
  return direct_;
}

Ref<Tensor> Lending::deliver(const HalHost& host, size_t output, const Tensor& result,
                             Ref<hal::Fence>& done) const {
  const Tensor& room = *destinations_[output]->tensor();
  if (room.shape().size() == 1 ? room.bytes() < result.bytes()
                               : !std::ranges::equal(room.shape(), result.shape())) {
    refuse(output, fmt::format("is {}, but the result is {}",
                               format_type(room.element_type(), room.shape()),
                               format_type(result.element_type(), result.shape())));
  }
  Ref<Tensor> delivered = tensor_like(host, result, room.buffer(), room.offset());
  if (result.bytes() == 0) return delivered;
  if (overlap(result, *delivered)) {
    if (result.address() != room.address())
      refuse(output, "overlaps the result, which is an input");
    return delivered;
  }
  log_->write(PLAIT_LOG_WARNING, "{}: output {} is copied to its destination", function_->name,
              output);
  done = host.copy(done.get(), result, *room.buffer(), room.offset());
  return delivered;
}

void Lending::reset() noexcept {
  for (const Ref<TensorHandle>& destination : destinations_) {
    if (destination) destination->leave();
  }
  donated_.clear();
  destinations_.clear();
  direct_.clear();
}

}  // namespace plait::runtime
