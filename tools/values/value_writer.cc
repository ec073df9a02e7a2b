#include "tools/values/value_writer.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "tools/values/npy.h"
#include "tools/values/tensor_proto.h"

namespace plait::tools {
namespace {

namespace fs = std::filesystem;

// Turns a final "*FILE" into "@FILE", and "+FILE" as often as it takes to reach `count`.
void spread_last(std::vector<std::string>& texts, size_t count) {
  if (texts.empty() || !texts.back().starts_with('*')) return;
  texts.back()[0] = '@';
  if (texts.size() < count) texts.resize(count, "+" + texts.back().substr(1));
}

}  // namespace

ValueWriter::ValueWriter(const Parameters& outputs, std::span<const std::string> texts)
    : targets_(outputs.size()) {
  std::vector<std::string> chosen(outputs.size());
  std::vector<bool> named(outputs.size());
  std::vector<std::string> unnamed;
  for (std::string_view text : texts) {
    if (const std::optional<size_t> index = outputs.take_name(text)) {
      if (named[*index]) reject("--output: {} is given more than once", outputs.label(*index));
      named[*index] = true;
      chosen[*index] = text;
    } else if (text.find_first_of("@+*") != 0 && text.find('=') != text.npos) {
      const std::string_view name = text.substr(0, text.find('='));
      reject("--output: no output is named {}{}; the function has {}", quote(name),
             suggestion(name, outputs.names()), outputs.summary());
    } else {
      unnamed.emplace_back(text);
    }
  }
  spread_last(unnamed, std::ranges::count(named, false));
  const std::vector<size_t> indices = outputs.positions(named, unnamed.size(), false, "--output");
  for (size_t i = 0; i < indices.size(); ++i) chosen[indices[i]] = unnamed[i];
  for (size_t i = 0; i < outputs.size(); ++i) {
    targets_[i].name = outputs[i].name;
    try {
      aim(targets_[i], chosen[i]);
    } catch (const Error& error) {
      throw error.at(outputs.label(i));
    }
  }
}

void ValueWriter::aim(Target& target, std::string_view text) {
  target.print = text == "-";
  if (text.empty() || target.print) return;
  if (text[0] == '*') reject("only the last --output without a name can be *FILE");
  const bool append = text[0] == '+';
  if (!append && text[0] != '@') reject("to write a file, give --output=@{}", printable(text));
  const std::string& path = target.path = text.substr(1);
  if (path.ends_with(".npz") || path.ends_with(".safetensors")) {
    fail(ErrorCode::kUnsupported, "{}: results are written as .npy, .pb or raw bytes", path);
  }
  if (append && path.ends_with(".pb")) reject("{}: a .pb file holds only one tensor", path);

  std::error_code error;
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path, error), error);
  const auto [entry, first] = files_.try_emplace(error ? path : canonical.string(), path);
  target.file = &entry->second;
  if (!first && !append && !fs::is_other(path, error)) {
    reject("{0}: an earlier result goes there too; to append, give --output=+{0}", path);
  }
  if (first && append && fs::is_regular_file(path, error)) {
    const MappedFile earlier(path);
    if (path.ends_with(".npy") && !earlier.text().empty() && !is_npy(earlier.text())) {
      reject("{}: cannot append, as it is not a NumPy array", path);
    }
    target.file->append(earlier.bytes());
  }
}

std::vector<std::string> ValueWriter::paths() const {
  std::vector<std::string> paths;
  std::set<const AtomicFile*> seen = {nullptr};
  for (const Target& target : targets_) {
    if (seen.insert(target.file).second) paths.push_back(target.path);
  }
  return paths;
}

void ValueWriter::write(size_t index, const HostTensor& result) {
  const Target& target = targets_[index];
  if (!target.file) return;
  if (target.path.ends_with(".pb")) {
    target.file->append(write_tensor_proto(result, target.name));
    return;
  }
  if (target.path.ends_with(".npy")) target.file->append(npy_header(result.type()));
  target.file->append(result.bytes());
}

void ValueWriter::commit(std::vector<AtomicFile*> others) {
  for (auto& [path, file] : files_) others.push_back(&file);
  AtomicFile::commit_together(std::move(others));
}

}  // namespace plait::tools
