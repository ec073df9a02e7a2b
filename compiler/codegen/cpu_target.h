// The CPUs that code can be generated for.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.h"

namespace plait::compiler {

// The products in a program for which some CPUs have instructions beyond those of their level.
struct NarrowProducts {
  bool bytes = false;
  bool bf16 = false;
};

struct CpuTarget {
  // "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64". Or one with extensions: "x86-64-v3-vnni",
  // "x86-64-v4-vnni", or "x86-64-v4-bf16", which has VNNI too.
  std::string name;
  // These two as in the module's Executable table.
  std::string architecture;
  std::vector<std::string> features;

  int vector_bytes = 0;
  int vector_registers = 0;
  // The same two for the widest of a device's variants. They all read panels that suit its tiles.
  int panel_vector_bytes = vector_bytes;
  int panel_vector_registers = vector_registers;
  // Whether converting a number takes no turn from the multipliers, as on AMD's. Only `host` tells.
  bool converts_beside_products = false;

  int lanes(ElementType type) const { return vector_bytes / static_cast<int>(size_of(type)); }
  bool has(std::string_view feature) const;
  // Whether one instruction adds up the products of a lane's bytes, or of its bf16.
  bool multiplies_groups_of(ElementType type) const;
  bool operator==(const CpuTarget&) const = default;

  // The variants for a device's `arch=` key, with the best of each architecture first. `host`, the
  // default, is the best one that this machine runs. It and `portable` take only the extensions
  // that `products` gain from. Throws on an unknown name.
  static std::vector<CpuTarget> variants(std::span<const std::string> arch,
                                         NarrowProducts products = {});
  // The first of those.
  static CpuTarget select(std::span<const std::string> arch) { return variants(arch).front(); }
};

}  // namespace plait::compiler
