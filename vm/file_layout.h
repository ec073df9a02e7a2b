// The layout of a module file, shared by its reader and its writer. Numbers are little-endian.
//
//   FileHeader
//   the FlatBuffer of vm/schema/module.fbs
//   for each segment: zeros up to a multiple of kSegmentAlignment, then its bytes
//   for each segment: the 64-bit checksum of its zeros and its bytes
//
// So every byte is under a checksum, and a writer never has to seek.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace plait::vm {

static_assert(std::endian::native == std::endian::little);

// The line ending shows up a transfer in text mode.
inline constexpr std::array<char, 8> kMagic = {'\x89', 'P', 'L', 'A', 'I', 'T', '\r', '\n'};
inline constexpr uint32_t kFormatVersion = 1;
inline constexpr uint64_t kSegmentAlignment = 4096;
// Segments whose names start with this hold weights, and are checked only on request.
inline constexpr std::string_view kWeightsSegment = "constants";

// The magic and the version stay where they are in every version.
struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t flatbuffer_size = 0;
  uint64_t file_size = 0;
  uint64_t checksum = 0;  // Of the fields above, and the FlatBuffer.

  uint64_t compute_checksum(std::span<const std::byte> flatbuffer) const;
};
static_assert(sizeof(FileHeader) == 32);

constexpr uint64_t segment_offset_after(uint64_t end) {
  return (end + kSegmentAlignment - 1) / kSegmentAlignment * kSegmentAlignment;
}

// XXH3, of bytes that come in pieces.
class Checksum {
 public:
  Checksum();
  ~Checksum();

  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::vm
