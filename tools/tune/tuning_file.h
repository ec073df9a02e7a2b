// The file in which --tune keeps its winners. docs/tuning.md describes the format, which every
// later release must read.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/codegen/choices.h"

namespace plait::tools {

// All the sites, in any model, that do the same on one target.
struct SiteId {
  std::string target;
  std::string key;

  static SiteId of(const compiler::Site& site) { return {std::string(site.target), site.key()}; }
  auto operator<=>(const SiteId&) const = default;
};

// By the names of choices.
using Settings = std::map<std::string, int64_t>;
using Tuning = std::map<SiteId, Settings>;

// As in "lanes=8 unroll=2".
std::string to_string(const Settings& settings);

class TuningFile {
 public:
  struct Entry {
    Settings settings;
    size_t line = 0;  // From 1.
  };

  // Errors start with the path, and the line if there is one.
  static TuningFile read(const std::string& path);
  // The same, but the file may be absent or empty.
  static TuningFile read_if_present(const std::string& path);

  const std::string& path() const { return path_; }
  // Of several lines for a site, the last.
  const std::map<SiteId, Entry>& entries() const { return entries_; }

  // Replaces the site's line, or adds one. All others stay as they are.
  void set(const SiteId& site, const Settings& settings, std::string_view comment);
  // Whole or not at all.
  void write() const;

 private:
  explicit TuningFile(std::string path) : path_(std::move(path)) {}
  static TuningFile parse(const std::string& path);
  void parse_entry(const std::vector<std::string>& words, size_t line);

  std::string path_;
  std::vector<std::string> lines_;
  bool has_heading_ = false;
  std::map<SiteId, Entry> entries_;
};

// Answers a compilation's choices from tuning files, and keeps track of what they were good for.
class TuningReader {
 public:
  // Later files win.
  explicit TuningReader(std::vector<TuningFile> files) : files_(std::move(files)) {}

  Tuning tuning() const;
  // This must outlive it.
  compiler::Chooser chooser();
  // After compiling: a line for each file, and one for each setting that was passed over.
  std::string report() const;

 private:
  std::vector<TuningFile> files_;
  // For each entry that was used, the choices that it was asked.
  std::map<const TuningFile::Entry*, std::map<std::string, compiler::Choice>> asked_;
};

}  // namespace plait::tools
