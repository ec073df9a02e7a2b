#include "drivers/cuda/builtins.h"

#include <span>

namespace plait::drivers::cuda {
namespace {

// Sets %offset to the place of this thread's %unit, and returns if that is not below %bytes.
#define PLAIT_FIND_OFFSET                           \
  "\n"                                              \
  "  mov.u32 %block, %ctaid.x;\n"                   \
  "  mov.u32 %thread, %tid.x;\n"                    \
  "  cvt.u64.u32 %offset, %thread;\n"               \
  "  mad.wide.u32 %offset, %block, 128, %offset;\n" \
  "  mul.lo.u64 %offset, %offset, %unit;\n"         \
  "  setp.ge.u64 %p, %offset, %bytes;\n"            \
  "  @%p ret;\n"                                    \
  "  add.u64 %target, %target, %offset;\n"
static_assert(kMostGpuThreads == 128 && kMostUpdateBytes == 1024);

#define PLAIT_REGISTERS                   \
  "{\n"                                   \
  "  .reg .pred %p;\n"                    \
  "  .reg .b32 %block, %thread, %word;\n" \
  "  .reg .b64 %target, %source, %bytes, %unit, %offset, %low, %high;\n"

// clang-format off
constexpr char kBuiltinText[] = R"(
.version 6.3
.target sm_75
.address_size 64

.visible .entry plait_copy(.param .align 8 .b8 words[32]))" PLAIT_REGISTERS R"(
  ld.param.u64 %target, [words];
  ld.param.u64 %source, [words+8];
  ld.param.u64 %bytes, [words+16];
  ld.param.u64 %unit, [words+24];)" PLAIT_FIND_OFFSET R"(
  add.u64 %source, %source, %offset;
  setp.eq.u64 %p, %unit, 16;
  @%p ld.global.v2.u64 {%low, %high}, [%source];
  @%p st.global.v2.u64 [%target], {%low, %high};
  setp.eq.u64 %p, %unit, 4;
  @%p ld.global.u32 %word, [%source];
  @%p st.global.u32 [%target], %word;
  setp.eq.u64 %p, %unit, 1;
  @%p ld.global.u8 %word, [%source];
  @%p st.global.u8 [%target], %word;
  ret;
}

.visible .entry plait_fill(.param .align 8 .b8 words[32]))" PLAIT_REGISTERS R"(
  ld.param.u64 %target, [words];
  ld.param.u64 %low, [words+8];
  ld.param.u64 %bytes, [words+16];
  ld.param.u64 %unit, [words+24];)" PLAIT_FIND_OFFSET R"(
  setp.eq.u64 %p, %unit, 16;
  @%p st.global.v2.u64 [%target], {%low, %low};
  cvt.u32.u64 %word, %offset;
  and.b32 %word, %word, 7;
  shl.b32 %word, %word, 3;
  shr.u64 %low, %low, %word;
  cvt.u32.u64 %word, %low;
  setp.eq.u64 %p, %unit, 4;
  @%p st.global.u32 [%target], %word;
  setp.eq.u64 %p, %unit, 1;
  @%p st.global.u8 [%target], %word;
  ret;
}

.visible .entry plait_update(.param .align 8 .b8 words[1040]))" PLAIT_REGISTERS R"(
  ld.param.u64 %target, [words];
  ld.param.u64 %bytes, [words+8];
  mov.u64 %unit, 1;)" PLAIT_FIND_OFFSET R"(
  mov.b64 %source, words;
  add.u64 %source, %source, %offset;
  ld.param.u8 %word, [%source+16];
  st.global.u8 [%target], %word;
  ret;
}

.visible .entry plait_drain(.param .align 8 .b8 words[24]))" PLAIT_REGISTERS R"(
  ld.param.u64 %target, [words];
  ld.param.u64 %source, [words+8];
  ld.param.u64 %bytes, [words+16];
  mov.u64 %unit, 4;)" PLAIT_FIND_OFFSET R"(
  add.u64 %source, %source, %offset;
  ld.global.u32 %word, [%source];
  st.global.u32 [%target], %word;
  mov.u32 %word, 0;
  st.global.u32 [%source], %word;
  ret;
}
)";
// clang-format on

}  // namespace

hal::ExecutableSource builtin_kernels() {
  return {.target = {.architecture = "sm_75"},
          .image = std::as_bytes(std::span(kBuiltinText)),
          .kernels = {"plait_copy", "plait_fill", "plait_update", "plait_drain"},
          .threads = std::vector<uint32_t>(4, kMostGpuThreads)};
}

}  // namespace plait::drivers::cuda
