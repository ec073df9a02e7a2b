// Optimises a kernel and selects its instructions.
#include <fmt/format.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "base/error.h"
#include "compiler/codegen/llvm/emitter.h"

namespace plait::compiler {
namespace {

// Kernels arrive tiled and vectorised, so a short list of clean-ups does what -O2 would.
constexpr const char* kCpuPasses =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(licm,simple-loop-unswitch),early-cse<memssa>,simplifycfg,adce)";
constexpr const char* kGpuPasses =
    "function(sroa,early-cse,simplifycfg,loop(loop-unroll-full),instsimplify,simplifycfg,"
    "instcombine<no-verify-fixpoint>,loop-mssa(licm),early-cse<memssa>,simplifycfg,adce),globaldce";

// The oldest that knows kPtxArchitecture.
constexpr int kPtxVersion = 63;

struct Backend {
  std::string triple;
  std::string processor;
  std::string features;
  const char* passes;
  std::vector<std::pair<std::string, std::string>> attributes;
  const CpuTarget* cpu = nullptr;
};

void register_backends() {
  static std::once_flag once;
  std::call_once(once, [] {
#define PLAIT_REGISTER(name)          \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter()
    PLAIT_REGISTER(X86);
    PLAIT_REGISTER(AArch64);
    PLAIT_REGISTER(NVPTX);
#undef PLAIT_REGISTER
  });
}

std::unique_ptr<llvm::TargetMachine> make_target_machine(const Backend& backend) {
  register_backends();
  const llvm::Triple triple(backend.triple);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    fail(ErrorCode::kUnsupported, "LLVM cannot generate code for {}: {}", backend.triple, problem);
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, backend.processor, backend.features, llvm::TargetOptions(), llvm::Reloc::PIC_,
      std::nullopt, llvm::CodeGenOptLevel::Default));
}

void optimise(llvm::Module& module, llvm::TargetMachine& machine, const char* passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), passes,
                                     reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  PLAIT_ASSERT(error == nullptr);
}

std::string run_backend(const Backend& backend, const NamedKernel& kernel, const CheckIds& checks,
                        CodeForm form) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_target_machine(backend);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());

  llvm::Function* function = emit_kernel(module, kernel, checks, backend.cpu);
  function->setDoesNotThrow();
  function->addFnAttr("no-builtins");
  for (const auto& [key, value] : backend.attributes) function->addFnAttr(key, value);
  if (!kernel.kernel.is_for_gpu()) function->setAlignment(llvm::Align(64));

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  if (llvm::verifyModule(module, &stream)) {
    fail(ErrorCode::kInternal, "{} is not valid LLVM IR: {}", kernel.name, std::string(output));
  }
  optimise(module, *machine, backend.passes);
  {
    // Text is complete only once the passes are gone.
    llvm::legacy::PassManager passes;
    const auto type = form == CodeForm::kObject ? llvm::CodeGenFileType::ObjectFile
                                                : llvm::CodeGenFileType::AssemblyFile;
    const bool unsupported = machine->addPassesToEmitFile(passes, stream, nullptr, type);
    PLAIT_ASSERT(!unsupported);
    passes.run(module);
  }
  return std::string(output);
}

}  // namespace

// The processor is the architecture's baseline, so that code uses the target's features alone.
std::string generate_machine_code(const NamedKernel& kernel, const CheckIds& checks,
                                  const CpuTarget& target, CodeForm form) {
  const std::string width = std::to_string(8 * target.vector_bytes);
  return run_backend({.triple = target.architecture + "-unknown-linux-gnu",
                      .processor = target.architecture == "x86_64" ? "x86-64" : "generic",
                      .features = fmt::format("+{}", fmt::join(target.features, ",+")),
                      .passes = kCpuPasses,
                      .attributes = {{"tune-cpu", "generic"},
                                     {"prefer-vector-width", width},
                                     {"min-legal-vector-width", width}},
                      .cpu = &target},
                     kernel, checks, form);
}

// Denormals are flushed, as they are on CPUs.
std::string generate_ptx(const NamedKernel& kernel, const CheckIds& checks) {
  Backend backend = {.triple = "nvptx64-nvidia-cuda",
                     .processor = std::string(kPtxArchitecture),
                     .features = fmt::format("+ptx{}", kPtxVersion),
                     .passes = kGpuPasses,
                     .attributes = {{"denormal-fp-math-f32", "preserve-sign,preserve-sign"}}};
  // Without this, ptxas would rather spill a tile's registers than fit one workgroup fewer.
  constexpr int64_t kFewestTileElements = 2048;
  for (const Kernel::Buffer& buffer : kernel.kernel.buffers) {
    if (buffer.shared_count >= kFewestTileElements)
      backend.attributes.emplace_back("nvvm.minctasm", "1");
  }
  return run_backend(backend, kernel, checks, CodeForm::kAssembly);
}

std::string join_ptx(std::span<const std::string> modules) {
  std::string result = fmt::format(".version {}.{}\n.target {}\n.address_size 64", kPtxVersion / 10,
                                   kPtxVersion % 10, kPtxArchitecture);
  for (const std::string& module : modules)
    result += module.substr(module.find('\n', module.find(".address_size")));
  return result;
}

}  // namespace plait::compiler
