// Weights that stay outside the module.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "base/ref.h"
#include "base/safetensors.h"
#include "hal/buffer.h"
#include "runtime/handles.h"
#include "vm/module.h"

namespace plait::runtime {

// A safetensors file. Immutable, and so thread-safe.
class ParameterFile final : public Object, public plait_parameters {
 public:
  // Both throw, naming the file, unless it is whole.
  ParameterFile(std::string scope, const std::string& path);
  ParameterFile(std::string scope, std::string name, std::span<const std::byte> bytes,
                Ref<Object> owner);

  const std::string& scope() const { return scope_; }
  const std::string& name() const { return name_; }
  // Null if it has none of that name.
  const StoredTensor* find(const std::string& name) const;
  // Takes mapped pages out of the resident set. They can still be read.
  void evict(std::span<const std::byte> range) const;

 private:
  void read(std::span<const std::byte> bytes);

  std::string scope_;
  std::string name_;
  std::optional<MappedFile> mapping_;
  Ref<Object> owner_;
  std::map<std::string, StoredTensor> tensors_;
};

// The parameters of one module as some files supply them, and what has been derived from those.
// Thread-safe.
class ParameterSet {
 public:
  struct Entry {
    Ref<ParameterFile> file;
    const StoredTensor* tensor = nullptr;  // Of the type and shape that the module declares.
  };

  // Throws one error that lists what is missing or does not fit.
  ParameterSet(const vm::Module& module, std::vector<Ref<ParameterFile>> files);

  const std::vector<Ref<ParameterFile>>& files() const { return files_; }
  // By its index in the module's table. Throws if there is none.
  const Entry& at(int64_t index) const;

  // The buffer that was first offered under `key`, or null. `offer` may be null.
  Ref<hal::Buffer> share(int64_t key, Ref<hal::Buffer> offer);

 private:
  std::vector<Ref<ParameterFile>> files_;
  std::vector<Entry> entries_;
  std::mutex mutex_;
  std::map<int64_t, Ref<hal::Buffer>> derived_;
};

// The sets that the contexts of one module hold. It keeps none alive. Thread-safe.
class ParameterSets {
 public:
  // The set of just these files, in any order, made anew unless a context has it.
  std::shared_ptr<ParameterSet> of(const vm::Module& module, std::vector<Ref<ParameterFile>> files);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<ParameterSet>> sets_;
  const hal::ProcessMark process_;
};

}  // namespace plait::runtime
