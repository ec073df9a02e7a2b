#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

std::string folder_of(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

std::optional<int> descriptor_named(const fs::path& path) {
  const std::string name = path.filename();
  int descriptor = 0;
  std::error_code absent;
  const bool is_number =
      !name.empty() && std::from_chars(name.data(), name.data() + name.size(), descriptor).ptr ==
                           name.data() + name.size();
  if (is_number && fs::equivalent(folder_of(path), "/proc/self/fd", absent)) return descriptor;
  return std::nullopt;
}

// Follows links, but not those in /proc that stand for descriptors.
fs::path end_of_links(fs::path path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  std::error_code no_link;
  for (int links = 0; links < kMostLinks && !descriptor_named(path); ++links) {
    const fs::path target = fs::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) reject("the output file's name is empty");
  std::error_code ignored;
  const fs::path end = end_of_links(path_);
  const fs::file_status status = fs::symlink_status(end, ignored);
  // To replace the file behind a descriptor would lose all else that is written through that.
  const std::optional<int> descriptor = descriptor_named(end);
  if (descriptor || (fs::exists(status) && !fs::is_regular_file(status))) {
    file_ = descriptor ? fcntl(*descriptor, F_DUPFD_CLOEXEC, 0)
                       : open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (file_ < 0) report(errno);
    return;
  }
  destination_ = fs::absolute(end, ignored).string();
  if (destination_.empty()) report(ENOENT);  // The working folder is gone.
  if (access("/proc/self/fd", X_OK) == 0) {
    file_ = open(folder_of(destination_).c_str(), O_WRONLY | O_CLOEXEC | O_TMPFILE, 0666);
  }
  if (file_ < 0) claim_hidden_name();
}

AtomicFile::~AtomicFile() {
  if (file_ >= 0) close(file_);
  if (!hidden_name_.empty()) unlink(hidden_name_.c_str());
  if (!old_name_.empty()) unlink(old_name_.c_str());
}

void AtomicFile::report(int cause) const {
  fail(ErrorCode::kDataLoss, "{}: cannot write: {}", path_, std::generic_category().message(cause));
}

template <typename Claim>
std::string AtomicFile::hidden_name_for(Claim claim) const {
  for (int attempt = 0;; ++attempt) {
    std::string name = fmt::format("{}/.plait-{}-{}", folder_of(destination_), getpid(), attempt);
    if (claim(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

void AtomicFile::claim_hidden_name() {
  const std::string self = fmt::format("/proc/self/fd/{}", file_);
  hidden_name_ = hidden_name_for([&](const char* name) {
    if (file_ >= 0) return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    file_ = open(name, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    return file_ >= 0;
  });
  if (hidden_name_.empty()) report(errno);
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) report(errno);
    bytes = bytes.subspan(written);
    size_ += written;
  }
}

void AtomicFile::commit() { commit_together({this}); }

// All that needs room comes before the first file is replaced. Putting one back needs none.
void AtomicFile::commit_together(std::vector<AtomicFile*> files) {
  std::erase(files, nullptr);
  for (AtomicFile* file : files) file->seal();
  std::erase_if(files, [](const AtomicFile* file) { return file->destination_.empty(); });
  for (size_t i = 0; i + 1 < files.size(); ++i) files[i]->keep_old_file();
  size_t published = 0;
  try {
    for (; published < files.size(); ++published) files[published]->publish();
  } catch (...) {
    while (published > 0) files[--published]->withdraw();
    throw;
  }
  for (AtomicFile* file : files) {
    if (!file->old_name_.empty()) unlink(std::exchange(file->old_name_, {}).c_str());
  }
}

void AtomicFile::seal() {
  if (!destination_.empty() && hidden_name_.empty()) claim_hidden_name();
  if (close(std::exchange(file_, -1)) != 0) report(errno);
}

void AtomicFile::keep_old_file() {
  old_name_ =
      hidden_name_for([&](const char* name) { return link(destination_.c_str(), name) == 0; });
  if (!old_name_.empty()) return;
  // There is no old file, or it cannot have another name.
  if (errno != ENOENT && errno != EPERM && errno != EOPNOTSUPP && errno != EMLINK) report(errno);
}

void AtomicFile::publish() {
  if (std::rename(hidden_name_.c_str(), destination_.c_str()) != 0) report(errno);
  hidden_name_.clear();
}

// An old file that cannot be put back is not deleted, but stays under its hidden name.
void AtomicFile::withdraw() noexcept {
  const std::string old = std::exchange(old_name_, {});
  if (!old.empty() && std::rename(old.c_str(), destination_.c_str()) == 0) return;
  unlink(destination_.c_str());
}

}  // namespace plait
