#include "tests/compiler/emit/emulated_aarch64.h"

#include <cstdlib>

#include "base/error.h"
#include "tests/base/scratch_folder.h"
#include "tools/values/npy.h"

namespace plait::compiler {
namespace {

std::string_view characters_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

bool has_emulated_aarch64() { return std::getenv("PLAIT_AARCH64_RUN_MODULE") != nullptr; }

std::vector<ir::Tensor> call_on_emulated_aarch64(std::span<const std::byte> module,
                                                 const plait_function_info& function,
                                                 const std::vector<ir::Tensor>& inputs) {
  const ScratchFolder folder;
  folder.write("module.plait", characters_of(module));
  std::string arrays;
  for (const ir::Tensor& input : inputs) {
    arrays += tools::npy_header({input.element, input.shape});
    arrays += characters_of(input.data.bytes());
  }
  folder.write("in.npy", arrays);
  const std::string command = fmt::format(
      R"(cd '{}' && "$PLAIT_AARCH64_RUN_MODULE" --module=module.plait {} '--output=*out.npy' >log 2>&1)",
      folder.path(""), inputs.empty() ? "" : "'--input=*in.npy'");
  // NOLINTNEXTLINE(bugprone-command-processor): the folder is the only part that varies.
  if (const int status = std::system(command.c_str()); status != 0) {
    reject("under qemu, with wait status {}: {}", status, folder.read("log"));
  }

  arrays = folder.read("out.npy");
  std::string_view rest = arrays;
  std::vector<ir::Tensor> results;
  for (const auto* output : std::span(function.outputs, function.output_count)) {
    tools::HostTensor tensor = tools::read_npy(rest);
    tensor.settle_type(static_cast<ElementType>(output->element_type));
    const auto bytes = std::as_bytes(std::span(tensor.bytes()));
    results.push_back(
        {tensor.type().element, tensor.type().shape, ir::Data({bytes.begin(), bytes.end()})});
  }
  return results;
}

}  // namespace plait::compiler
