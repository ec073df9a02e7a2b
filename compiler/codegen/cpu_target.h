// The CPUs that code can be generated for.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/element_type.h"

namespace plait::compiler {

struct CpuTarget {
  // "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64".
  std::string name;
  // These two as in the module's Executable table.
  std::string architecture;
  std::vector<std::string> features;

  int vector_bytes = 0;
  int vector_registers = 0;
  // The same two for the widest of a device's variants. They all read panels that suit its tiles.
  int panel_vector_bytes = vector_bytes;
  int panel_vector_registers = vector_registers;

  int lanes(ElementType type) const { return vector_bytes / static_cast<int>(size_of(type)); }
  bool operator==(const CpuTarget&) const = default;

  // The variants for a device's `arch=` key, with the best of each architecture first. `host`, the
  // default, is the best one that this machine runs. Throws on an unknown name.
  static std::vector<CpuTarget> variants(std::span<const std::string> arch);
  // The first of those.
  static CpuTarget select(std::span<const std::string> arch) { return variants(arch).front(); }
};

}  // namespace plait::compiler
