// Modules as the compiler would write them, but from assembly text and kernels.c.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "vm/module_writer.h"

namespace plait::client {

// Declares the devices "left" and "right", the second with private memory, and imports the whole
// HAL. Executable 0 is kernels.c. Each exported function gets a signature: its inputs "x", "y" and
// "z" are i64 vectors that share the length n, of at most 1000, and its result is an i64 vector.
vm::ModuleImage tensor_module(std::string_view text);

// A tensor_module with these functions:
//
//   add(x, y)    x + y on the left device. A negative sum fails a check.
//   main(x, y)   (x + y on the left) + y on the right.
//   repeat(x)    As many sevens as the first element of x + x, which the right device computes.
//   same(x)      x itself.
//   thread()     The thread pointer of whoever runs a kernel on the left device.
//
// `more` is further text. It may call add_on(device, commands, fence, x, y) with the commands in
// $add_left or $add_right, and bring(device, fence, x, bytes), which gives buffer, offset and
// fence.
vm::ModuleImage example_module(std::string_view more = {});

// The rest are the example with more functions.

// With the globals "total", which starts as [10, 20], and "log", which starts empty.
//
//   accumulate(x)  Adds x to the total on the right, and gives that. It first checks x's length.
//   peek(x)        The total + x, which is not stored.
//   append(x)      Adds the elements of x to the end of the log, and gives x.
vm::ModuleImage stateful_module();

// With the parameter "bias" of 2xi64.
//
//   biased(x)   x + bias on the right.
//   bias(x)     The parameter itself: on the host, the left or the right if x has 0, 1 or 2
//   elements. derived()   The first buffer that any call has offered for sharing, as one element.
vm::ModuleImage parameter_module();

// all_reduce(x, y), all_gather, reduce_scatter, all_to_all and broadcast give what the right device
// ends with, when the left starts with x and is the root, and the right starts with y.
vm::ModuleImage collective_module();

// hold(x) gives x. Meanwhile it keeps 600 KiB of the right device, for ever if x is empty.
vm::ModuleImage holding_module();

// It imports a function of that name, from one i64 vector to another.
//
//   forward(x)     The import of x.
//   pinned(x)      The same, with the import pinned to the right device.
//   from_right(x)  The import of a copy of x on the right device.
//   series(x)      The import applied 100 times.
vm::ModuleImage importing_module(std::string_view import);

// For changing what these modules declare.

template <typename T>
T& append(std::vector<std::unique_ptr<T>>& table) {
  return *table.emplace_back(std::make_unique<T>());
}
schema::SignatureT& signature_of(vm::ModuleImage& image, std::string_view function);
// Of i64, and starting as zeros.
schema::VariableT& add_global(vm::ModuleImage& image, std::string name, std::vector<int64_t> shape);

}  // namespace plait::client
