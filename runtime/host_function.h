// Functions that the application supplies to modules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ref.h"
#include "runtime/binding.h"
#include "runtime/call/watch.h"
#include "runtime/handles.h"
#include "runtime/tensor.h"
#include "vm/module.h"

namespace plait::runtime {

class HostCall;

// "(?x4xf32, i64) -> (?xf32)".
std::string format_signature(const schema::SignatureT& signature);

class HostFunction final : public Object {
 public:
  using Body = std::function<void(HostCall&)>;

  // Throws unless `signature` is as format_signature writes it, spaces apart.
  HostFunction(std::string name, std::string_view signature, Body body);

  const schema::SignatureT& signature() const { return signature_; }

 private:
  friend class HostCall;

  schema::SignatureT signature_;
  Body body_;
};

// One call of a host function. It owns all that the function can reach.
class HostCall final : public Object, public plait_host_call {
 public:
  // The host must reach `inputs`. `watch` may be null.
  HostCall(Ref<HostFunction> function, std::vector<Ref<Tensor>> inputs, Ref<Binding> binding,
           Ref<Watch> watch);

  // Once the inputs are ready. Throws, naming the function, if that fails or leaves out a result.
  void run();
  std::span<const Ref<Tensor>> results() const { return results_; }

  // These are for the function.
  std::span<const plait_tensor_view* const> inputs() const { return view_pointers_; }
  // `shape` has the rank that the signature states.
  void* allocate_result(size_t index, const int64_t* shape);
  // Throws if the call has timed out or been cancelled.
  void poll() const;

 private:
  const Ref<HostFunction> function_;
  const Ref<Binding> binding_;
  const Ref<Watch> watch_;
  std::vector<Ref<Tensor>> inputs_;
  std::vector<plait_tensor_view> views_;
  std::vector<const plait_tensor_view*> view_pointers_;
  std::vector<Ref<Tensor>> results_;
};

}  // namespace plait::runtime
