#include "vm/tables.h"

#include <algorithm>
#include <cstdint>

namespace plait::vm {
namespace {

// The FlatBuffers builder pads only vectors that have elements.
template <typename Element>
bool is_aligned(const flatbuffers::Vector<Element>* vector) {
  return vector == nullptr || vector->size() == 0 ||
         reinterpret_cast<uintptr_t>(vector->Data()) % alignof(int64_t) == 0;
}

template <typename Table>
bool all(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables,
         bool (*holds)(const Table*)) {
  return tables == nullptr || std::all_of(tables->begin(), tables->end(), holds);
}

bool is_aligned(const schema::Function* function) { return is_aligned(function->constants()); }
bool is_aligned(const schema::Step* step) { return is_aligned(step->predicted_seconds()); }
bool is_aligned(const schema::Signature* signature) { return all(signature->steps(), is_aligned); }
bool is_aligned(const schema::Parameter* parameter) { return is_aligned(parameter->shape()); }
bool is_aligned(const schema::Cut* cut) { return is_aligned(cut->shares()); }

bool is_aligned(const schema::Variable* variable) {
  return is_aligned(variable->shape()) && all(variable->cuts(), is_aligned);
}

bool is_aligned(const schema::Program* program) {
  return program == nullptr ||
         (all(program->signatures(), is_aligned) && all(program->parts(), is_aligned) &&
          all(program->imports(), is_aligned) && all(program->parameters(), is_aligned) &&
          all(program->state(), is_aligned));
}

}  // namespace

bool unpack_tables(std::span<const std::byte> flatbuffer, schema::ModuleT& contents) {
  if (flatbuffer.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return false;
  // A table takes at least a word, so only a file that shares tables to inflate itself has more.
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(flatbuffer.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(flatbuffer.data()),
                                 flatbuffer.size(), 64, most_tables);
  if (!schema::VerifyModuleBuffer(verifier)) return false;
  const schema::Module* module = schema::GetModule(flatbuffer.data());
  // That verifier holds every vector to 4 bytes' alignment, but some have elements of 8.
  if (!all(module->functions(), is_aligned) || !is_aligned(module->program())) return false;
  module->UnPackTo(&contents);
  return true;
}

}  // namespace plait::vm
