// The tensors of one call.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "python/native/arrays.h"

namespace plait::python {

// Zeroed items, which need no allocation unless they are many.
template <typename Item>
class Few : public std::span<Item> {
 public:
  explicit Few(size_t count) : many_(count > kFew ? count : 0) {
    std::span<Item>::operator=({count > kFew ? many_.data() : few_.data(), count});
  }
  Few(const Few&) = delete;
  Few& operator=(const Few&) = delete;

 private:
  static constexpr size_t kFew = 4;
  std::array<Item, kFew> few_ = {};
  std::vector<Item> many_;
};

// How a function is called.
struct Manner {
  int64_t timeout_ns = 0;
  bool keep_on_device = false;
  std::vector<plait_tensor*> destinations;  // None, or one for each output, which may be null.
};

// Its members need the interpreter's lock, unless they say otherwise.
class Operands {
 public:
  // These must outlive it. A call that blocks, and whose results are read at once, needs its arrays
  // no longer than this lives. Such a call may give `windows`, which it has to itself meanwhile.
  Operands(const plait_function_info& function, const Manner& manner,
           std::vector<Window>* windows = nullptr);
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands();

  // Returns false unless `value` can be passed as it is.
  bool set_input(size_t index, nb::handle value);
  void drop_inputs();

  // These two need no lock. The second blocks until the results are where Python wants them.
  plait_call request(plait_cancel_token* token);
  plait_error* read_outputs();

  // A list of arrays or of Tensors, once they have been read.
  nb::object take_outputs();

 private:
  const plait_function_info& function_;
  const Manner& manner_;
  Few<plait_tensor*> inputs_;
  Few<nb::object> values_;
  Few<Owned<plait_tensor>> lent_;
  std::vector<Window>* const home_of_windows_;
  std::vector<Window> windows_;
  Few<plait_tensor*> outputs_;
  Few<plait_tensor_view> views_;
};

}  // namespace plait::python
