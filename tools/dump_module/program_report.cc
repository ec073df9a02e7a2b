#include "tools/dump_module/program_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "base/element_type.h"
#include "base/error.h"
#include "base/text.h"
#include "vm/disassembler.h"

namespace plait::tools {
namespace {

template <typename List>
const auto& item_at(const List& list, int64_t index, std::string_view what) {
  if (index < 0 || index >= std::ssize(list)) {
    fail(ErrorCode::kDataLoss, "is damaged: it refers to {} {}, of {}", what, index, list.size());
  }
  return list[index];
}

std::string_view element_name(int64_t code) {
  const std::optional<ElementType> element = element_type_from_code(code);
  if (!element) fail(ErrorCode::kUnsupported, "has the unknown element type {}", code);
  return name_of(*element);
}

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string device_label(int64_t index) {
  return index < 0 ? "the host" : fmt::format("device {}", index);
}

// Lines about each function, under its name.
template <typename Describe>
std::string for_each_of(const std::vector<std::unique_ptr<schema::SignatureT>>& functions,
                        const Describe& describe) {
  std::string text;
  for (const auto& signature : functions) {
    text += fmt::format("  @{}\n{}", printable(signature->name), describe(*signature));
  }
  return text;
}

template <typename Describe>
std::string for_each_function(const vm::Module& module, const Describe& describe) {
  return for_each_of(module.program().signatures, describe) +
         for_each_of(module.program().parts, describe);
}

// `"ids": ?x?xi64 [batch, sequence]`.
std::string describe_tensor(const schema::SignatureT& signature, const schema::TensorInfoT& info) {
  std::string type;
  std::vector<std::string> axes;
  for (const auto& dimension : info.shape) {
    const std::string extent = dimension->extent < 0 ? "?" : std::to_string(dimension->extent);
    type += extent + "x";
    if (dimension->extent < 0 && dimension->symbol >= 0) {
      axes.push_back(printable(item_at(signature.symbols, dimension->symbol, "symbol")->name));
    } else {
      axes.push_back(dimension->formula.empty() ? extent : printable(dimension->formula));
    }
  }
  std::string text =
      fmt::format("{}: {}{}", quote(info.name), type, element_name(info.element_type));
  if (type.find('?') != type.npos) text += fmt::format(" [{}]", fmt::join(axes, ", "));
  if (info.index_limit > 0) text += fmt::format(", indices below {}", info.index_limit);
  return text;
}

std::string describe_interfaces(const std::vector<std::unique_ptr<schema::SignatureT>>& functions) {
  return for_each_of(functions, [](const schema::SignatureT& signature) {
    std::string text;
    const auto list = [&](std::string_view role, const auto& tensors) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        text += fmt::format("    {} {} {}\n", role, i, describe_tensor(signature, *tensors[i]));
      }
    };
    list("input", signature.inputs);
    list("output", signature.outputs);
    for (const auto& symbol : signature.symbols) {
      text += fmt::format("    dimension {}: {} {}, typically {}\n", printable(symbol->name),
                          symbol->min,
                          symbol->max == INT64_MAX ? "or more" : fmt::format("to {}", symbol->max),
                          symbol->typical);
    }
    return text;
  });
}

std::string describe_signatures(const vm::Module& module) {
  const schema::ProgramT& program = module.program();
  std::string text = describe_interfaces(program.signatures);
  if (!program.imports.empty()) text += "  imported:\n" + describe_interfaces(program.imports);
  std::set<size_t> pieces;
  for (const auto& variable : program.state)
    pieces.insert(variable->pieces.begin(), variable->pieces.end());
  for (size_t index = 0; index < program.state.size(); ++index) {
    if (pieces.contains(index)) continue;
    const auto& variable = program.state[index];
    text += fmt::format("  global {}: {}, of rank {}{}\n", quote(variable->name),
                        element_name(variable->element_type), variable->shape.size(),
                        variable->pieces.empty() ? "" : ", in pieces");
  }
  return text;
}

std::string describe_metadata(const vm::Module& module) {
  std::string text;
  for (const auto& property : module.program().metadata) {
    text += fmt::format("  {}: {}\n", printable(property->key), printable(property->value));
  }
  return text;
}

std::string describe_devices(const vm::Module& module) {
  const schema::ProgramT& program = module.program();
  std::string text;
  for (size_t i = 0; i < program.devices.size(); ++i) {
    text += fmt::format("  device {}: {}\n", i, printable(program.devices[i]->spec));
    for (const uint32_t index : program.devices[i]->executables) {
      const schema::ExecutableT& code = *item_at(program.executables, index, "executable");
      const uint64_t size = item_at(module.contents().segments, code.segment, "segment")->size;
      const std::string line =
          fmt::format("{} for {}: {}, {}{}{}", code.format, code.architecture,
                      counted(std::ssize(code.kernels), "kernel", "kernels"), format_size(size),
                      code.features.empty() ? "" : "; needs ", fmt::join(code.features, " "));
      text += fmt::format("    {}\n", printable(line));
    }
  }
  return text;
}

std::string describe_parameters(const vm::Module& module) {
  std::string text;
  for (const auto& parameter : module.program().parameters) {
    text += fmt::format("  {}{}: {}{}{}\n", quote(parameter->name),
                        parameter->scope.empty() ? "" : " in " + quote(parameter->scope),
                        fmt::join(parameter->shape, "x"), parameter->shape.empty() ? "" : "x",
                        element_name(parameter->element_type));
  }
  return text;
}

std::string describe_step(const schema::SignatureT& function, size_t index) {
  const schema::StepT& step = *function.steps[index];
  std::string text =
      fmt::format("    step {}: {}", function.first_step + index, printable(step.kind));
  const std::string size =
      format_size(static_cast<int64_t>(step.work > 0 ? std::min(step.work, 0x1p62) : 0));
  if (step.kind == "execute") {
    text += fmt::format(" on {}, {}, {:.3g} operations", device_label(step.device),
                        counted(std::ssize(step.labels), "dispatch", "dispatches"), step.work);
  } else if (step.kind == "transfer") {
    text += fmt::format(" to {}, {}", device_label(step.device), size);
  } else if (!step.members.empty()) {
    text += fmt::format(" among devices {}, {}", fmt::join(step.members, ", "), size);
  }
  if (!step.waits.empty()) text += fmt::format(", after {}", fmt::join(step.waits, " and "));
  for (const std::string& label : step.labels) text += "\n      " + printable(label);
  return text + "\n";
}

std::string describe_partitions(const vm::Module& module) {
  return for_each_function(module, [&](const schema::SignatureT& signature) {
    std::string text;
    std::vector<double> work(module.program().devices.size());
    double total = 0;
    for (size_t i = 0; i < signature.steps.size(); ++i) {
      const schema::StepT& step = *signature.steps[i];
      text += describe_step(signature, i);
      if (step.kind != "execute") continue;
      item_at(work, step.device, "device");
      work[step.device] += step.work;
      total += step.work;
    }
    for (size_t i = 0; i < work.size() && total > 0; ++i) {
      text += fmt::format("    device {} does {:.0f}% of the work\n", i, 100 * work[i] / total);
    }
    return text;
  });
}

std::string describe_memory(const vm::Module& module) {
  return for_each_function(module, [](const schema::SignatureT& signature) {
    std::string text;
    for (size_t i = 0; i < signature.memory.size(); ++i) {
      const schema::DeviceMemoryT& memory = *signature.memory[i];
      text += fmt::format(
          "    device {}: {} of constants, {}and an arena of {}{}\n", i,
          format_size(memory.constant_bytes),
          memory.scratch_bytes > 0 ? format_size(memory.scratch_bytes) + " of scratch, " : "",
          format_size(memory.arena_bytes),
          signature.symbols.empty() ? "" : " at typical dimensions");
    }
    return text;
  });
}

std::string describe_host_waits(const vm::Module& module) {
  return for_each_function(module, [](const schema::SignatureT& signature) {
    std::string text;
    for (size_t i = 0; i < signature.steps.size(); ++i) {
      if (signature.steps[i]->kind == "host wait") text += describe_step(signature, i);
    }
    return text.empty() ? "    none\n" : text;
  });
}

std::string describe_bytecode(const vm::Module& module) { return vm::disassemble(module); }

constexpr ReportSection kSections[] = {
    {"signatures", describe_signatures}, {"metadata", describe_metadata},
    {"devices", describe_devices},       {"parameters", describe_parameters},
    {"partitions", describe_partitions}, {"memory", describe_memory},
    {"host-waits", describe_host_waits}, {"bytecode", describe_bytecode},
};

}  // namespace

std::span<const ReportSection> report_sections() { return kSections; }

}  // namespace plait::tools
