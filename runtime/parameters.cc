#include "runtime/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "runtime/tensor.h"

namespace plait::runtime {
namespace {

// Gathers what is wrong with a module's parameters, so that one error can tell it all.
class ParameterProblems {
 public:
  explicit ParameterProblems(std::span<const Ref<ParameterFile>> files) : files_(files) {}

  // Meaningless if that adds a problem.
  ParameterSet::Entry find(const schema::ParameterT& wanted) {
    const std::string type =
        format_type(static_cast<ElementType>(wanted.element_type), wanted.shape);
    std::vector<std::string> searched;
    std::vector<ParameterSet::Entry> found;
    for (const Ref<ParameterFile>& file : files_) {
      if (file->scope() != wanted.scope) continue;
      searched.push_back(file->name());
      if (const StoredTensor* tensor = file->find(wanted.name)) found.push_back({file, tensor});
    }
    const std::string name = quote(wanted.name);
    if (searched.empty()) {
      if (empty_scopes_.insert(wanted.scope).second) problems_.push_back(no_file_for(wanted));
    } else if (found.empty()) {
      problems_.push_back(
          fmt::format("{} ({}) is not in {}", name, type, fmt::join(searched, " or ")));
    } else if (found.size() > 1) {
      problems_.push_back(fmt::format("{} is in both {} and {}", name, found[0].file->name(),
                                      found[1].file->name()));
    } else if (const std::string stored = type_of(*found[0].tensor); stored != type) {
      problems_.push_back(
          fmt::format("{} must be {}, but is {} in {}", name, type, stored, found[0].file->name()));
    }
    return found.empty() ? ParameterSet::Entry() : found[0];
  }

  void report(const vm::Module& module) {
    constexpr size_t kMostListed = 8;
    if (problems_.empty()) return;
    if (const size_t count = problems_.size(); count > kMostListed) {
      problems_.resize(kMostListed);
      problems_.push_back(fmt::format("and {} more", count - kMostListed));
    }
    reject("{}: parameters are missing or do not fit: {}", module.name(),
           fmt::join(problems_, "; "));
  }

 private:
  static std::string type_of(const StoredTensor& tensor) {
    return tensor.element ? format_type(*tensor.element, tensor.shape)
                          : "of type " + quote(tensor.dtype);
  }

  std::string no_file_for(const schema::ParameterT& wanted) const {
    const auto scope_text = [](const std::string& scope) {
      return scope.empty() ? "no scope" : "the scope " + quote(scope);
    };
    if (files_.empty() && wanted.scope.empty()) {
      return "no parameter file is given, and one must have " + quote(wanted.name);
    }
    std::string text = fmt::format("no file is given with {}, for {}", scope_text(wanted.scope),
                                   quote(wanted.name));
    if (files_.size() != 1) return text;
    return fmt::format("{} ({} has {})", text, files_[0]->name(), scope_text(files_[0]->scope()));
  }

  std::span<const Ref<ParameterFile>> files_;
  std::set<std::string> empty_scopes_;
  std::vector<std::string> problems_;
};

}  // namespace

ParameterFile::ParameterFile(std::string scope, const std::string& path)
    : scope_(std::move(scope)), name_(path), mapping_(std::in_place, path) {
  read(mapping_->bytes());
}

ParameterFile::ParameterFile(std::string scope, std::string name, std::span<const std::byte> bytes,
                             Ref<Object> owner)
    : scope_(std::move(scope)), name_(std::move(name)), owner_(std::move(owner)) {
  read(bytes);
}

void ParameterFile::read(std::span<const std::byte> bytes) try {
  tensors_ = read_safetensors(bytes);
} catch (const Error& error) {
  const std::string_view kind =
      recognise_file({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  if (kind.empty() || kind.find("safetensors") != kind.npos) throw error.at(name_);
  reject("{}: is {}, not a safetensors file", name_, kind);
}

const StoredTensor* ParameterFile::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() ? &found->second : nullptr;
}

void ParameterFile::evict(std::span<const std::byte> range) const {
  if (mapping_) mapping_->evict(range);
}

ParameterSet::ParameterSet(const vm::Module& module, std::vector<Ref<ParameterFile>> files)
    : files_(std::move(files)) {
  const auto& parameters = module.program().parameters;
  // Whoever gives a file expects its weights to count.
  if (parameters.empty() && !files_.empty()) {
    reject("{}: has no parameters, so {} would be ignored; compile with --export-parameters",
           module.name(), files_[0]->name());
  }
  ParameterProblems problems(files_);
  for (const auto& parameter : parameters) entries_.push_back(problems.find(*parameter));
  problems.report(module);
}

const ParameterSet::Entry& ParameterSet::at(int64_t index) const {
  if (index < 0 || index >= std::ssize(entries_)) reject("parameter {} does not exist", index);
  return entries_[index];
}

Ref<hal::Buffer> ParameterSet::share(int64_t key, Ref<hal::Buffer> offer) {
  const std::scoped_lock lock(mutex_);
  Ref<hal::Buffer>& shared = derived_[key];
  if (!shared) shared = std::move(offer);
  return shared;
}

std::shared_ptr<ParameterSet> ParameterSets::of(const vm::Module& module,
                                                std::vector<Ref<ParameterFile>> files) {
  if (process_.is_inherited()) return std::make_shared<ParameterSet>(module, std::move(files));
  // Letting go of a set may call the application, so that waits until the lock has gone.
  std::vector<std::shared_ptr<ParameterSet>> held;
  const std::scoped_lock lock(mutex_);
  std::erase_if(sets_, [](const auto& set) { return set.expired(); });
  for (const std::weak_ptr<ParameterSet>& known : sets_) {
    const std::shared_ptr<ParameterSet>& set = held.emplace_back(known.lock());
    if (set && std::ranges::is_permutation(set->files(), files)) return set;
  }
  auto set = std::make_shared<ParameterSet>(module, std::move(files));
  sets_.push_back(set);
  return set;
}

}  // namespace plait::runtime
