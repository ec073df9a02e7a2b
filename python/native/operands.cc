#include "python/native/operands.h"

#include <algorithm>
#include <utility>

#include "python/native/arrays.h"
#include "python/native/interpreter.h"

namespace plait::python {

Operands::Operands(const plait_function_info& function, const Manner& manner,
                   std::vector<Window>* windows)
    : function_(function),
      manner_(manner),
      inputs_(function.input_count),
      values_(function.input_count),
      lent_(function.input_count),
      home_of_windows_(windows),
      outputs_(function.output_count),
      views_(manner.keep_on_device ? 0 : function.output_count) {
  if (windows == nullptr) return;
  windows_.swap(*windows);
  windows_.resize(function.input_count);
}

Operands::~Operands() {
  std::ranges::for_each(outputs_, Release());
  if (home_of_windows_ != nullptr) windows_.swap(*home_of_windows_);
  drop_inputs();
}

bool Operands::set_input(size_t index, nb::handle value) {
  const plait_element_type type = function_.inputs[index]->element_type;
  if (windows_.empty()) {
    lent_[index] = wrap_array(value, type);
    inputs_[index] = lent_[index].get();
  } else {
    inputs_[index] = windows_[index].show(value, type);
  }
  if (inputs_[index] == nullptr && nb::isinstance<Tensor>(value)) {
    inputs_[index] = nb::cast<Tensor&>(value).handle.get();
  }
  values_[index] = nb::borrow(value);
  return inputs_[index] != nullptr;
}

void Operands::drop_inputs() {
  for (Owned<plait_tensor>& array : lent_) array.reset();
  for (nb::object& value : values_) value.reset();
  collect_loans();
}

plait_call Operands::request(plait_cancel_token* token) {
  return {.struct_size = sizeof(plait_call),
          .function = &function_,
          .input_count = inputs_.size(),
          .inputs = inputs_.data(),
          .output_count = outputs_.size(),
          .outputs = outputs_.data(),
          .timeout_ns = manner_.timeout_ns,
          .cancel_token = token,
          .destinations = manner_.destinations.empty() ? nullptr : manner_.destinations.data()};
}

plait_error* Operands::read_outputs() {
  for (size_t i = 0; i < views_.size(); ++i) {
    views_[i].struct_size = sizeof(plait_tensor_view);
    if (plait_error* error = plait_tensor_read(outputs_[i], &views_[i])) return error;
  }
  return nullptr;
}

nb::object Operands::take_outputs() {
  nb::object results = checked(PyList_New(outputs_.size()));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Owned<plait_tensor> output(std::exchange(outputs_[i], nullptr));
    // The compiler never makes a result that is merely an input, but bytecode can.
    const auto shows_it = [&](const Window& window) { return window.shows(views_[i].data); };
    nb::object result = manner_.keep_on_device ? nb::cast(Tensor{std::move(output)})
                        : manner_.destinations.empty() && std::ranges::any_of(windows_, shows_it)
                            ? copy_of(views_[i])
                            : array_of(std::move(output), views_[i]);
    NB_LIST_SET_ITEM(results.ptr(), i, result.release().ptr());
  }
  return results;
}

}  // namespace plait::python
