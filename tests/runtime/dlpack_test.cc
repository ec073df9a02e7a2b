#include <dlpack/dlpack.h>

#include "tests/runtime/example.h"

namespace plait {
namespace {

// Another library's tensor, of the numbers 0 to 11.
struct Foreign {
  explicit Foreign(Extents extents, Extents steps = {}, uint64_t first = 0)
      : shape(std::move(extents)), strides(std::move(steps)) {
    managed.dl_tensor = {.data = elements.data(),
                         .device = {kDLCPU, 0},
                         .ndim = static_cast<int32_t>(shape.size()),
                         .dtype = {kDLInt, 64, 1},
                         .shape = shape.data(),
                         .strides = strides.empty() ? nullptr : strides.data(),
                         .byte_offset = first * sizeof(int64_t)};
  }
  Tensor import() { return create<plait_tensor>(plait_tensor_from_dlpack, nullptr, &managed); }

  Numbers elements = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  Extents shape, strides;
  int deletions = 0;
  DLManagedTensorVersioned managed = {{1, 0}, &deletions, [](DLManagedTensorVersioned* self) {
                                        ++*static_cast<int*>(self->manager_ctx);
                                      }};
};

template <typename Managed = DLManagedTensorVersioned>
std::shared_ptr<Managed> exported(const Tensor& tensor) {
  Managed* managed = nullptr;
  if constexpr (std::is_same_v<Managed, DLManagedTensor>) {
    check(plait_tensor_to_legacy_dlpack(tensor, &managed));
  } else {
    check(plait_tensor_to_dlpack(tensor, &managed));
  }
  return {managed, managed->deleter};
}

TEST(Dlpack, DenseMemoryIsSharedUntilTheLastUseEnds) {
  Foreign foreign({2, 1, 3}, {3, 77, 1}, 2);
  Tensor tensor = foreign.import();
  EXPECT_EQ(tensor.read().data, &foreign.elements[2]);
  auto again = exported(tensor);
  tensor.reset();
  EXPECT_EQ(foreign.deletions, 0);
  EXPECT_EQ(again->dl_tensor.data, &foreign.elements[2]);
  EXPECT_THAT(std::span(again->dl_tensor.strides, 3), testing::ElementsAre(3, 3, 1));
  EXPECT_EQ(again->flags, 0);
  again.reset();
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(Dlpack, StridedMemoryIsGathered) {
  EXPECT_EQ(numbers_of(Foreign({3, 2}, {1, 3}).import()), (Numbers{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(numbers_of(Foreign({2, 2}, {4, 1}, 1).import()), (Numbers{1, 2, 5, 6}));
  EXPECT_EQ(numbers_of(Foreign({3}, {-2}, 11).import()), (Numbers{11, 9, 7}));
  EXPECT_EQ(numbers_of(Foreign({2, 2}, {1, 0}).import()), (Numbers{0, 0, 1, 1}));
  EXPECT_EQ(numbers_of(Foreign({0, 2}, {1, 5}).import()), Numbers{});
  EXPECT_EQ(numbers_of(Foreign({}, {}, 4).import()), Numbers{4});

  Foreign misaligned({1});
  misaligned.managed.dl_tensor.byte_offset = 7;
  EXPECT_EQ(numbers_of(misaligned.import()), Numbers{256});
  EXPECT_EQ(misaligned.deletions, 1);
}

TEST(Dlpack, OnlyWritableMemoryIsWritten) {
  const Bound example;
  const Tensor x(Numbers{5, 6});
  Foreign dense({2}), strided({2}, {2}), fixed({2});
  fixed.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  example.call("add", {x, x}, {{dense.import()}});
  EXPECT_EQ(dense.elements[1], 12);
  for (Foreign* refused : {&strided, &fixed}) {
    EXPECT_FAILS(example.call("add", {x, x}, {{refused->import()}}), PLAIT_INVALID_ARGUMENT,
                 "read-only");
  }
  EXPECT_EQ(exported(fixed.import())->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_FAILS(exported<DLManagedTensor>(fixed.import()), PLAIT_UNSUPPORTED, "read-only");
}

TEST(Dlpack, WhatIsRefusedStaysTheCallers) {
  const auto refuses = [](auto change, plait_code code, const char* text) {
    Foreign foreign({2});
    change(foreign.managed);
    EXPECT_FAILS(foreign.import(), code, text);
    EXPECT_EQ(foreign.deletions, 0);
  };
  using Managed = DLManagedTensorVersioned;
  refuses([](Managed& it) { it.version.major = 2; }, PLAIT_UNSUPPORTED, "version 2.0");
  refuses([](Managed& it) { it.dl_tensor.dtype.code = kDLComplex; }, PLAIT_UNSUPPORTED, "code 5");
  refuses([](Managed& it) { it.dl_tensor.dtype.lanes = 2; }, PLAIT_UNSUPPORTED, "2 lanes");
  refuses([](Managed& it) { it.dl_tensor.dtype.bits = 4; }, PLAIT_UNSUPPORTED, "i4 must be padded");
  refuses([](Managed& it) { it.dl_tensor.device = {kDLMetal}; }, PLAIT_UNSUPPORTED, "type 8");
  refuses([](Managed& it) { it.dl_tensor.device = {kDLCUDA}; }, PLAIT_INVALID_ARGUMENT, "context");
  refuses([](Managed& it) { it.dl_tensor.data = nullptr; }, PLAIT_INVALID_ARGUMENT, "data is NULL");
  refuses([](Managed& it) { it.dl_tensor.shape[0] = -1; }, PLAIT_INVALID_ARGUMENT, "negative");
  refuses([](Managed& it) { it.dl_tensor.ndim = -1; }, PLAIT_INVALID_ARGUMENT, "the rank is -1");
  refuses([](Managed& it) { it.dl_tensor.ndim = 1 << 30; }, PLAIT_RESOURCE_EXHAUSTED,
          "limit of 24");
}

TEST(Dlpack, EveryElementTypeComesBack) {
  const Bound example;
  for (int code = PLAIT_F32; code <= PLAIT_F6E3M2FN; ++code) {
    if (code == 8 || code == 14 || code == 15) continue;  // ONNX's strings and complex numbers.
    const Tensor first = example.context.allocate(0, static_cast<plait_element_type>(code), {3});
    const Tensor second = create<plait_tensor>([&](plait_tensor** tensor) {
      DLManagedTensorVersioned* managed = nullptr;
      check(plait_tensor_to_dlpack(first, &managed));
      return plait_tensor_from_dlpack(nullptr, managed, tensor);
    });
    EXPECT_EQ(second.read().element_type, code);
    EXPECT_EQ(second.read().data, first.read().data);
  }
}

TEST(Dlpack, APrivateDevicesResultIsCopiedAndOutlivesAll) {
  const Tensor x(Numbers{1, 2});
  EXPECT_EQ(exported(Bound().start("main", {x, x}))->flags, DLPACK_FLAG_BITMASK_IS_COPIED);
  DLManagedTensor* legacy = nullptr;
  check(plait_tensor_to_legacy_dlpack(Bound().start("main", {x, x}), &legacy));
  EXPECT_EQ(numbers_of(create<plait_tensor>(plait_tensor_from_legacy_dlpack, nullptr, legacy)),
            (Numbers{3, 6}));
}

}  // namespace
}  // namespace plait
