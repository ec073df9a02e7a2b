// A global that is held in pieces, each of them a global that the application does not see.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/binding.h"
#include "runtime/tensor.h"
#include "vm/module.h"

namespace plait::runtime {

// For each global of the program, whether it is a piece of another. Throws unless each piece fits.
std::vector<bool> find_pieces(const schema::ProgramT& program);

// The whole, on the host. `read` gives a piece there, by its index in Program.state.
Ref<Tensor> join_pieces(const schema::VariableT& global, const Binding& binding,
                        const std::function<Ref<Tensor>(size_t)>& read);

// For each of the global's pieces, a new tensor on the host. That must reach `whole`.
std::vector<Ref<Tensor>> split_into_pieces(const schema::VariableT& global, const Binding& binding,
                                           const Tensor& whole);

}  // namespace plait::runtime
