// What the runtime's fuzzers have found.
#include <array>

#include "tests/base/rejects.h"
#include "tests/vm/assembled.h"
#include "vm/invocation.h"
#include "vm/tables.h"

namespace plait::vm {
namespace {

TEST(FindingsTest, AFailureWithoutAMessageStillSaysSomething) {
  Instance instance(assembled("export @main() {\n fail \"\"\n}"), {});
  Invocation invocation;
  invocation.start(instance, 0, {});
  EXPECT_REJECTS(invocation.run(), "a check failed");
}

TEST(FindingsTest, AZeroByteDoesNotEndAMessage) {
  Instance instance(assembled("export @main() {\n fail \"\\x00late\"\n}"), {});
  Invocation invocation;
  invocation.start(instance, 0, {});
  EXPECT_REJECTS(invocation.run(), "\\x00late");
}

// A module whose one parameter has the shape [5], with that vector `shift` bytes off its alignment.
bool unpacks_with_shape_shifted(size_t shift) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Pad(shift);
  const std::array<int32_t, 2> halves = {5, 0};
  builder.StartVector(halves.size(), sizeof(int32_t));
  builder.PushBytes(reinterpret_cast<const uint8_t*>(halves.data()), sizeof halves);
  const flatbuffers::Offset<flatbuffers::Vector<int64_t>> shape = builder.EndVector(1);
  builder.TrackMinAlign(alignof(int64_t));

  schema::ParameterBuilder parameter(builder);
  parameter.add_shape(shape);
  const auto parameters = builder.CreateVector(std::vector{parameter.Finish()});
  schema::ProgramBuilder program(builder);
  program.add_parameters(parameters);
  const auto finished = program.Finish();
  schema::ModuleBuilder module(builder);
  module.add_program(finished);
  builder.Finish(module.Finish());

  schema::ModuleT contents;
  return unpack_tables(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())),
                       contents);
}

TEST(FindingsTest, AVectorOfWideElementsMustBeAligned) {
  EXPECT_TRUE(unpacks_with_shape_shifted(0));
  EXPECT_FALSE(unpacks_with_shape_shifted(4));
}

}  // namespace
}  // namespace plait::vm
