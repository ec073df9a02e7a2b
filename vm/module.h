// A module that has been loaded and checked. It never changes, so threads and instances share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "base/ref.h"
#include "vm/schema/module_generated.h"

namespace plait::vm {

// Loading checks the version, the size, the bytecode and every checksum but those of the weights,
// and leaves no segment of a file resident. Errors start with the module's name: kInvalidArgument
// for another kind of file, kUnsupported for a newer format, and kDataLoss for one that is
// truncated or damaged.
class Module final : public Object {
 public:
  static Ref<Module> load(const std::string& path, std::string_view name = {});
  // Uses `bytes`, aligned to 16, in place. `release` runs when they are no longer needed, but only
  // if loading succeeds.
  static Ref<Module> borrow(std::span<const std::byte> bytes, std::string name,
                            std::function<void()> release = {});
  static Ref<Module> adopt(std::vector<std::byte> bytes, std::string name);
  ~Module() override;

  // Reads all the weights, and throws if they are damaged.
  void verify_weights() const;

  // Its path, if it came from a file and was given no other.
  const std::string& name() const { return name_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  // Equal for equal files. It comes from their stored checksums, so no weights are read for it.
  uint64_t fingerprint() const { return fingerprint_; }
  const schema::ModuleT& contents() const { return contents_; }
  // The VM does not check it. No pointer in it is null.
  const schema::ProgramT& program() const { return *contents_.program; }

  // In place, and page-aligned if the module came from a file.
  std::span<const std::byte> segment(size_t index) const { return segments_.at(index); }
  // Takes a part of a segment out of the resident set, if it is mapped from a file.
  void evict(std::span<const std::byte> range) const;

  // The index of an exported function. Throws if there is none of that name and type.
  int32_t find_export(std::string_view name, std::string_view type) const;

 private:
  explicit Module(std::string name) : name_(std::move(name)) {}

  // A segment with the zeros before it, and the checksum that it should have.
  struct Sealed {
    std::string_view name;
    std::span<const std::byte> bytes;
    uint64_t checksum = 0;
  };

  void read(std::span<const std::byte> bytes);
  void read_segments(std::span<const std::byte> bytes, uint64_t offset);
  void check(const Sealed& segment) const;

  std::string name_;
  std::span<const std::byte> bytes_;
  uint64_t fingerprint_ = 0;
  std::optional<MappedFile> file_;
  std::vector<std::byte> adopted_;
  std::function<void()> release_;
  schema::ModuleT contents_;
  std::vector<std::span<const std::byte>> segments_;
  std::vector<Sealed> weights_;
};

}  // namespace plait::vm
