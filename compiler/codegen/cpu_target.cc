#include "compiler/codegen/cpu_target.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/text.h"

namespace plait::compiler {
namespace {

// Within an architecture, each level includes those before it.
std::vector<CpuTarget> known_targets() {
  std::vector<CpuTarget> targets;
  std::vector<std::string> features;
  const auto add_level = [&](std::string name, std::initializer_list<const char*> more, int bytes,
                             int registers) {
    features.insert(features.end(), more.begin(), more.end());
    targets.push_back({std::move(name), "x86_64", features, bytes, registers});
  };
  const auto extend_last = [&](std::string name, const char* feature) {
    CpuTarget target = targets.back();
    target.name = std::move(name);
    target.features.emplace_back(feature);
    targets.push_back(std::move(target));
  };
  add_level("x86-64-v2", {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"}, 16, 16);
  add_level("x86-64-v3", {"avx", "avx2", "fma", "f16c", "bmi", "bmi2"}, 32, 16);
  extend_last("x86-64-v3-vnni", "avxvnni");
  add_level("x86-64-v4", {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}, 64, 32);
  extend_last("x86-64-v4-vnni", "avx512vnni");
  extend_last("x86-64-v4-bf16", "avx512bf16");
  targets.push_back({"aarch64", "aarch64", {"neon"}, 16, 32});
  return targets;
}

std::string host_target_name([[maybe_unused]] NarrowProducts products) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    if (!__builtin_cpu_supports("avx512vnni")) return "x86-64-v4";
    if (products.bf16 && __builtin_cpu_supports("avx512bf16")) return "x86-64-v4-bf16";
    return products.bytes ? "x86-64-v4-vnni" : "x86-64-v4";
  }
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2");
  if (v3 && products.bytes && __builtin_cpu_supports("avxvnni")) return "x86-64-v3-vnni";
  return v3 ? "x86-64-v3" : "x86-64-v2";
#elif defined(__aarch64__)
  return "aarch64";
#else
  fail(ErrorCode::kUnsupported, "there is no code generator for this CPU: name one with arch=");
#endif
}

bool host_converts_beside_products() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

CpuTarget find_target(const std::string& name) {
  std::vector<std::string> names = {"host", "portable"};
  for (CpuTarget& target : known_targets()) {
    if (target.name == name) return std::move(target);
    names.push_back(target.name);
  }
  reject("unknown arch {}{}: expected {} or {}", quote(name), suggestion(name, names),
         fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

}  // namespace

bool CpuTarget::has(std::string_view feature) const {
  return std::ranges::count(features, feature) > 0;
}

bool CpuTarget::multiplies_groups_of(ElementType type) const {
  return type == ElementType::kBF16 ? has("avx512bf16") : has("avx512vnni") || has("avxvnni");
}

std::vector<CpuTarget> CpuTarget::variants(std::span<const std::string> arch,
                                           NarrowProducts products) {
  std::vector<CpuTarget> targets;
  const auto add = [&](const std::string& name) {
    CpuTarget target = find_target(name == "host" ? host_target_name(products) : name);
    target.converts_beside_products = name == "host" && host_converts_beside_products();
    if (std::ranges::count(targets, target.name, &CpuTarget::name) == 0)
      targets.push_back(std::move(target));
  };
  if (arch.empty()) add("host");
  for (const std::string& name : arch) {
    if (name != "portable") {
      add(name);
      continue;
    }
    for (const char* level : {"x86-64-v2", "x86-64-v3", "x86-64-v4"}) add(level);
    if (products.bytes) add("x86-64-v3-vnni");
    if (products.bytes) add("x86-64-v4-vnni");
    if (products.bf16) add("x86-64-v4-bf16");
  }
  std::ranges::sort(targets, std::greater(), [](const CpuTarget& target) {
    return std::tuple(target.vector_bytes, target.vector_registers, target.features.size());
  });
  for (CpuTarget& target : targets) {
    target.panel_vector_bytes = targets.front().vector_bytes;
    target.panel_vector_registers = targets.front().vector_registers;
  }
  return targets;
}

}  // namespace plait::compiler
