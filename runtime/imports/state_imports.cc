#include "runtime/imports/state_imports.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hal_abi.h"
#include "base/text.h"
#include "runtime/imports/hal_host.h"
#include "runtime/state/state_access.h"

namespace plait::runtime {
namespace {

// The global that a call's next integer names.
class NamedGlobal {
 public:
  explicit NamedGlobal(vm::NativeCall& call) : host(host_of(call)) {
    const int64_t index = call.integer();
    if (index < 0 || index >= std::ssize(host.module.program().state) || host.turn == nullptr) {
      reject("the function uses global {} without declaring it", index);
    }
    declared_ = host.module.program().state[index].get();
    value_ = &host.turn->value(host.first_global + index);
  }

  std::string name() const { return "global " + quote(declared_->name); }

  // If it has no tensor yet, it gets zeros of `first_shape`, or without that, its initial value.
  const Ref<Tensor>& get(std::span<const int64_t> first_shape = {}) const {
    if (!*value_)
      *value_ =
          initial_value(host.module, *declared_, host.binding, first_shape, host.cancellation);
    return *value_;
  }

  void set(Ref<Tensor> tensor) const {
    if (tensor->element_type() != element() || tensor->shape().size() != declared_->shape.size()) {
      reject("{} cannot be {}", name(), format_type(tensor->element_type(), tensor->shape()));
    }
    *value_ = std::move(tensor);
  }

  void set(Ref<hal::Buffer> buffer, int64_t offset, std::span<const int64_t> shape) const {
    hal::BlockPool& blocks = host.binding.timelines().blocks();
    set(Ref(new (blocks) Tensor(&blocks, std::move(buffer), offset, element(), shape)));
  }

  HalHost& host;

 private:
  ElementType element() const { return static_cast<ElementType>(declared_->element_type); }

  const schema::VariableT* declared_;
  Ref<Tensor>* value_;
};

// In the same memory as `old`, with twice its room unless that is too little, or not to be had.
Ref<hal::Buffer> roomier_buffer(const Binding& binding, const Tensor& old, int64_t bytes) {
  hal::Device* const home = old.buffer()->home();
  const auto allocate = [&](int64_t size) {
    return home != nullptr ? home->allocate(size) : binding.allocate(kHostDevice, size);
  };
  try {
    return allocate(std::max(bytes, 2 * old.bytes()));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    return allocate(bytes);
  }
}

}  // namespace

void state_load(vm::NativeCall& call) {
  const NamedGlobal global(call);
  call.give(global.get(take_other_integers(call)));
}

void state_store(vm::NativeCall& call) {
  NamedGlobal(call).set(Ref(&call.object<Tensor>("a tensor")));
}

void state_extend(vm::NativeCall& call) {
  const NamedGlobal global(call);
  const int64_t rows = call.integer();
  Ref done(call.object_or_null<hal::Fence>("a fence"));
  const Tensor& old = *global.get();  // Until it is set.
  std::vector<int64_t>& shape = global.host.integers;
  shape.assign(old.shape().begin(), old.shape().end());
  if (shape.empty() || rows < 0 || __builtin_add_overflow(shape[0], rows, shape.data())) {
    fail(ErrorCode::kFailedCheck, "{} cannot be extended by {}", global.name(), rows);
  }
  const int64_t bytes = byte_size(old.element_type(), shape);
  if (bytes <= old.buffer()->size() - old.offset()) {
    global.set(old.buffer(), old.offset(), shape);
  } else {
    const hal::Device* const home = old.buffer()->home();
    if (home != nullptr && !global.host.memory->make_room(call, home, bytes)) return;
    Ref<hal::Buffer> buffer = roomier_buffer(global.host.binding, old, bytes);
    done = global.host.copy(done.get(), old, *buffer);
    global.set(std::move(buffer), 0, shape);
  }
  call.give(std::move(done));
}

}  // namespace plait::runtime
