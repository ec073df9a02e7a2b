// Checks a call's inputs against the function's signature, so that bytecode need not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/tensor.h"
#include "vm/schema/module_generated.h"

namespace plait::runtime {

// "?x3xf32".
std::string format_type(const schema::TensorInfoT& tensor);

// Throws, naming the parameters, unless the function has that many of each.
void check_counts(const schema::SignatureT& signature, size_t inputs, size_t outputs);

// Keeps its memory from one call to the next.
class InputCheck {
 public:
  // Forgets the values of all symbols.
  void begin(const schema::SignatureT& signature);
  // Checks the type, the rank and the static extents of input `index`. Each symbol must be within
  // its bounds, and as the inputs checked so far had it.
  void check(size_t index, const Tensor& tensor);

 private:
  struct Sighting {
    int64_t extent = -1;
    size_t input = 0;
  };

  const schema::SignatureT* signature_ = nullptr;
  std::vector<Sighting> symbols_;
};

}  // namespace plait::runtime
