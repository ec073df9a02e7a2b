// The rule by which the module format grows, as docs/compatibility.md states it.
#include <cstring>

#include "base/hal_abi.h"
#include "base/kernel_abi.h"
#include "tests/runtime/example.h"
#include "vm/file_layout.h"
#include "vm/opcodes.h"

namespace plait {
namespace {

constexpr size_t kOpcodesOfFormat1 = 54;
constexpr size_t kImportsOfFormat1 = 31;

// The stored modules use only some of these, so they would not notice every change.
TEST(Format1, KeepsItsOpcodesAndImports) {
  std::string text;
  for (const auto& [mnemonic, layout] : std::span(vm::kOpcodes).first<kOpcodesOfFormat1>()) {
    text.append(mnemonic).append(layout);
  }
  for (const auto& [name, type] : std::span(kHalImports).first<kImportsOfFormat1>()) {
    text.append(name).append(type);
  }
  vm::Checksum checksum;
  checksum.add(std::as_bytes(std::span(text)));
  EXPECT_EQ(checksum.value(), 12504925328414010031U);
}

TEST(Format1, GainsNothingWithoutANewVersion) {
  EXPECT_TRUE(vm::kFormatVersion > 1 ||
              (std::size(vm::kOpcodes) == kOpcodesOfFormat1 &&
               std::size(kHalImports) == kImportsOfFormat1 && kKernelAbiVersion == 1));
}

// Loads and binds `image` as the next version of the format would hold it.
void bind_as_newer(const vm::ModuleImage& image) {
  std::vector<std::byte> bytes = vm::serialize_module(image);
  vm::FileHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  ++header.version;
  header.checksum =
      header.compute_checksum(std::span(bytes).subspan(sizeof header, header.flatbuffer_size));
  std::memcpy(bytes.data(), &header, sizeof header);
  const Context context(Module({.data = bytes.data(), .size = bytes.size()}));
}

TEST(ANewerModule, SaysWhichVersionItNeedsWhateverItHasGained) {
  using Change = void (*)(schema::ModuleT&);
  // Each with what is said if the version has not been raised.
  const std::tuple<Change, plait_code, const char*> cases[] = {
      {[](schema::ModuleT& it) { it.functions[0]->code[0] = std::size(vm::kOpcodes); },
       PLAIT_DATA_LOSS, "unknown opcode"},
      {[](schema::ModuleT& it) { it.imports.back()->name = "hal.future"; }, PLAIT_NOT_FOUND,
       R"(imports "hal.future", which nothing provides)"},
      {[](schema::ModuleT& it) { it.program->executables[0]->abi_version = 99; }, PLAIT_UNSUPPORTED,
       "the code is for kernel ABI 99"},
  };
  const std::string needed =
      "needs a newer Plait: it has format version " + std::to_string(vm::kFormatVersion + 1);
  for (const auto& [change, code, message] : cases) {
    vm::ModuleImage image = client::example_module();
    change(image.contents);
    EXPECT_FAILS(bind_as_newer(image), PLAIT_UNSUPPORTED, needed);
    EXPECT_FAILS(Bound{image}, code, message);
  }
}

}  // namespace
}  // namespace plait
