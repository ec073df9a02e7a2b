// An output file that appears whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

// Writes to a nameless file in the destination's folder, so that not even a killed process leaves
// anything behind. (Where the file system has no nameless files, a hidden one stands in.) Whatever
// was at the destination stays until commit(). A symbolic link is followed, even to no file. A
// device such as /dev/null, or a descriptor's name such as /dev/stdout, is written directly. Errors
// name the destination.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  uint64_t size() const { return size_; }

  void commit();
  // All appear, or else each destination keeps what it had. (A file system without hard links
  // cannot give back a file that has been replaced, and is left with none.) Nulls are passed over.
  static void commit_together(std::vector<AtomicFile*> files);

 private:
  [[noreturn]] void report(int cause) const;
  // Tries names in the destination's folder while `claim` finds them taken. Empty, with errno set,
  // if it fails otherwise.
  template <typename Claim>
  std::string hidden_name_for(Claim claim) const;
  void claim_hidden_name();

  // The steps of a commit, and what undoes them.
  void seal();
  void keep_old_file();
  void publish();
  void withdraw() noexcept;

  std::string path_;
  std::string destination_;  // `path_` with links followed. Empty when writing directly.
  std::string hidden_name_;  // Empty while the file has no name.
  std::string old_name_;     // Unless empty, a hidden link to what was at the destination.
  int file_ = -1;
  uint64_t size_ = 0;
};

}  // namespace plait
