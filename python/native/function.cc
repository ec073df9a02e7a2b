#include "python/native/function.h"

#include <nanobind/stl/unique_ptr.h>

#include <exception>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "python/native/arrays.h"
#include "python/native/context.h"
#include "python/native/interpreter.h"
#include "python/native/interrupt.h"
#include "python/native/operands.h"
#include "python/native/pending_call.h"

namespace plait::python {
namespace {

// The base of plait.Function, whose methods it calls for whatever is out of the ordinary.
class Function {
 public:
  // `destinations` is empty, or has a Tensor or None for each output.
  Function(nb::pointer_and_handle<Context> context, size_t module, size_t index,
           nb::tuple input_names, nb::object results_type, int64_t timeout_ns, bool keep_on_device,
           const nb::tuple& destinations)
      : owners_(nb::make_tuple(context.h, destinations)),
        context_(*context.p),
        info_(*context_.module(module).functions[index]),
        input_names_(std::move(input_names)),
        results_type_(std::move(results_type)),
        manner_{timeout_ns, keep_on_device} {
    for (const nb::handle each : destinations) {
      manner_.destinations.push_back(each.is_none() ? nullptr
                                                    : nb::cast<Tensor&>(each).handle.get());
    }
  }
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  // Returns a list. Either of `positional`, a tuple, and `named`, a dict, may be null.
  nb::object run(nb::handle self, PyObject* positional, PyObject* named) const {
    plait_context* const context = context_.get();
    Interruptible interruptible;
    const bool blocks = !interruptible.has_handler();
    Operands operands(info_, manner_, blocks && !manner_.keep_on_device ? &windows_ : nullptr);
    take_inputs(self, positional, named, operands);
    const plait_call request = operands.request(interruptible.token());
    plait_error* error = blocks ? nullptr : interruptible.invoke_beside_handler(context, request);
    interruptible.finish(without_lock([&] {
      call_began();
      if (blocks) error = plait_invoke(context, &request);
      if (error == nullptr) error = operands.read_outputs();
      call_ended();
      return error;
    }));
    return operands.take_outputs();
  }

  std::unique_ptr<PendingCall> prepare(nb::handle self, PyObject* positional,
                                       PyObject* named) const {
    auto call = std::make_unique<PendingCall>(self, context_, info_, manner_);
    take_inputs(self, positional, named, call->operands());
    return call;
  }

  // What a call returns for a list of results.
  nb::object pack(nb::handle results) const {
    if (info_.output_count == 0) return nb::none();
    if (info_.output_count == 1) return nb::borrow(NB_LIST_GET_ITEM(results.ptr(), 0));
    return results_type_(results);
  }

 private:
  // Returns false unless each input is given just once.
  bool arrange(PyObject* positional, PyObject* named, std::span<nb::object> values) const {
    if (named != nullptr && NB_DICT_GET_SIZE(named) == 0) named = nullptr;
    size_t count = positional != nullptr ? NB_TUPLE_GET_SIZE(positional) : 0;
    if (count == 1 && named == nullptr && PyDict_Check(NB_TUPLE_GET_ITEM(positional, 0))) {
      named = NB_TUPLE_GET_ITEM(positional, 0);
      count = 0;
    }
    if (count + (named != nullptr ? NB_DICT_GET_SIZE(named) : 0) != values.size()) return false;
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] =
          nb::borrow(i < count ? NB_TUPLE_GET_ITEM(positional, i)
                               : PyDict_GetItem(named, NB_TUPLE_GET_ITEM(input_names_.ptr(), i)));
      if (!values[i].is_valid()) return false;
    }
    return true;
  }

  void take_inputs(nb::handle self, PyObject* positional, PyObject* named,
                   Operands& operands) const {
    Few<nb::object> values(info_.input_count);
    if (!arrange(positional, named, values)) {
      const nb::object arranged =
          call_python(self.attr("_arrange"),
                      nb::make_tuple(positional != nullptr ? nb::borrow(positional) : nb::tuple(),
                                     named != nullptr ? nb::borrow(named) : nb::dict()));
      for (size_t i = 0; i < values.size(); ++i) values[i] = arranged[i];
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (operands.set_input(i, values[i])) continue;
      const nb::object converted = call_python(self.attr("_convert"), nb::make_tuple(i, values[i]));
      if (!operands.set_input(i, converted)) throw nb::type_error("an input was not converted");
    }
  }

  nb::object owners_;
  Context& context_;
  const plait_function_info& info_;
  nb::tuple input_names_;
  nb::object results_type_;
  Manner manner_;
  mutable std::vector<Window> windows_;
};

// The slot itself, since a bound __call__ would be looked up and dispatched at every call.
PyObject* call_function(PyObject* self, PyObject* positional, PyObject* named) {
  try {
    if (!nb::inst_ready(self)) throw std::logic_error("the function has not been initialised");
    const Function& function = *nb::inst_ptr<Function>(self);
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
  using Self = nb::pointer_and_handle<Function>;
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_function)}, {}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots))
      .def(nb::init<nb::pointer_and_handle<Context>, size_t, size_t, nb::tuple, nb::object, int64_t,
                    bool, const nb::tuple&>())
      .def("_run", [](Self self,
                      const nb::dict& named) { return self.p->run(self.h, nullptr, named.ptr()); })
      .def("_prepare",
           [](Self self, const nb::tuple& positional, const nb::dict& named) {
             return self.p->prepare(self.h, positional.ptr(), named.ptr());
           })
      .def("_pack",
           [](const Function& self, const nb::list& results) { return self.pack(results); });
}

}  // namespace plait::python
