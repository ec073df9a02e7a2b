#include "python/native/function.h"

#include <algorithm>
#include <array>
#include <exception>
#include <span>
#include <utility>
#include <vector>

#include "python/native/arrays.h"
#include "python/native/context.h"
#include "python/native/interpreter.h"
#include "python/native/interrupt.h"

namespace plait::python {
namespace {

// Zeroed items, on the stack unless they are many.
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

// The tensors of one call.
class Operands {
 public:
  explicit Operands(const plait_function_info& function)
      : function_(function),
        inputs_(function.input_count),
        wrapped_(function.input_count),
        outputs_(function.output_count) {}
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands() {
    for (Owned<plait_tensor>& input : wrapped_) input.reset();
    std::ranges::for_each(outputs_, Release());
    collect_loans();
  }

  // Returns false unless `value` can be passed as it is.
  bool set_input(size_t index, nb::handle value) {
    wrapped_[index] = wrap_array(value, function_.inputs[index]->element_type);
    inputs_[index] = wrapped_[index].get();
    if (inputs_[index] == nullptr && nb::isinstance<Tensor>(value)) {
      inputs_[index] = nb::cast<Tensor&>(value).handle.get();
      tensors_.push_back(nb::borrow(value));
    }
    return inputs_[index] != nullptr;
  }

  plait_call request(int64_t timeout_ns, plait_cancel_token* token) {
    return {.struct_size = sizeof(plait_call),
            .function = &function_,
            .input_count = inputs_.size(),
            .inputs = inputs_.data(),
            .output_count = outputs_.size(),
            .outputs = outputs_.data(),
            .timeout_ns = timeout_ns,
            .cancel_token = token};
  }

  // Needs no lock.
  plait_error* read_outputs(std::span<plait_tensor_view> views) const {
    for (size_t i = 0; i < views.size(); ++i) {
      views[i].struct_size = sizeof(plait_tensor_view);
      if (plait_error* error = plait_tensor_read(outputs_[i], &views[i])) return error;
    }
    return nullptr;
  }

  Owned<plait_tensor> take_output(size_t index) {
    return Owned<plait_tensor>(std::exchange(outputs_[index], nullptr));
  }

 private:
  const plait_function_info& function_;
  Few<plait_tensor*> inputs_;
  Few<Owned<plait_tensor>> wrapped_;
  std::vector<nb::object> tensors_;
  Few<plait_tensor*> outputs_;
};

// The base of plait.Function, whose methods it calls for whatever is out of the ordinary.
class Function {
 public:
  Function(nb::pointer_and_handle<Context> context, const Module& module, size_t index,
           nb::tuple input_names, nb::object results_type, int64_t timeout_ns, bool keep_on_device)
      : owner_(nb::borrow(context.h)),
        context_(context.p->handle.get()),
        info_(*plait_module_describe(module.handle.get())->functions[index]),
        input_names_(std::move(input_names)),
        results_type_(std::move(results_type)),
        timeout_ns_(timeout_ns),
        keep_on_device_(keep_on_device) {}

  // Returns a list. Either of `positional`, a tuple, and `named`, a dict, may be null.
  nb::object run(nb::handle self, PyObject* positional, PyObject* named) const {
    Operands operands(info_);
    take_inputs(self, positional, named, operands);
    Few<plait_tensor_view> views(keep_on_device_ ? 0 : info_.output_count);
    Interruptible interruptible;
    const plait_call request = operands.request(timeout_ns_, interruptible.token());
    interruptible.finish(without_lock([&] {
      call_began();
      plait_error* error = plait_invoke(context_, &request);
      if (error == nullptr) error = operands.read_outputs(views);
      call_ended();
      return error;
    }));

    nb::object results = checked(PyList_New(info_.output_count));
    for (size_t i = 0; i < info_.output_count; ++i) {
      nb::object result = keep_on_device_ ? nb::cast(Tensor{operands.take_output(i)})
                                          : array_of(operands.take_output(i), views[i]);
      PyList_SET_ITEM(results.ptr(), i, result.release().ptr());
    }
    return results;
  }

  // What a call returns for a list of results.
  nb::object pack(nb::handle results) const {
    if (info_.output_count == 0) return nb::none();
    if (info_.output_count == 1) return nb::borrow(PyList_GET_ITEM(results.ptr(), 0));
    return results_type_(results);
  }

 private:
  // Returns false unless each input is given just once.
  bool arrange(PyObject* positional, PyObject* named, std::span<nb::object> values) const {
    size_t count = positional != nullptr ? PyTuple_GET_SIZE(positional) : 0;
    if (count == 1 && named == nullptr && PyDict_Check(PyTuple_GET_ITEM(positional, 0))) {
      named = PyTuple_GET_ITEM(positional, 0);
      count = 0;
    }
    if (count + (named != nullptr ? PyDict_GET_SIZE(named) : 0) != values.size()) return false;
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] =
          nb::borrow(i < count ? PyTuple_GET_ITEM(positional, i)
                               : PyDict_GetItem(named, PyTuple_GET_ITEM(input_names_.ptr(), i)));
      if (!values[i].is_valid()) return false;
    }
    return true;
  }

  void take_inputs(nb::handle self, PyObject* positional, PyObject* named,
                   Operands& operands) const {
    Few<nb::object> values(info_.input_count);
    if (!arrange(positional, named, values)) {
      const auto or_none = [](PyObject* object) { return nb::handle(object ? object : Py_None); };
      const nb::object arranged =
          call_python(self.attr("_arrange"), nb::make_tuple(or_none(positional), or_none(named)));
      for (size_t i = 0; i < values.size(); ++i) values[i] = arranged[i];
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (operands.set_input(i, values[i])) continue;
      const nb::object converted = call_python(self.attr("_convert"), nb::make_tuple(i, values[i]));
      if (!operands.set_input(i, converted)) throw nb::type_error("an input was not converted");
    }
  }

  nb::object owner_;
  plait_context* context_;
  const plait_function_info& info_;
  nb::tuple input_names_;
  nb::object results_type_;
  int64_t timeout_ns_;
  bool keep_on_device_;
};

// The slot itself, since a bound __call__ would be looked up and dispatched at every call.
PyObject* call_function(PyObject* self, PyObject* positional, PyObject* named) {
  try {
    if (!nb::inst_ready(self)) throw std::logic_error("the function has not been initialised");
    const Function& function = *nb::inst_ptr<Function>(self);
    if (named != nullptr && PyDict_GET_SIZE(named) == 0) named = nullptr;
    return function.pack(function.run(self, positional, named)).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

}  // namespace

void bind_functions(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_function)}, {}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots))
      .def(nb::init<nb::pointer_and_handle<Context>, const Module&, size_t, nb::tuple, nb::object,
                    int64_t, bool>())
      .def("_run", [](nb::pointer_and_handle<Function> self, const nb::dict& named) {
        return self.p->run(self.h, nullptr, named.ptr());
      });
}

}  // namespace plait::python
