// Preloaded into a tool, this fails one of its operations on the files of one folder, and says so
// on stderr.
//
//   FILE_FAULTS_FOLDER  The folder, without links in its path.
//   FILE_FAULTS_POINT   How many operations to spare.
//   FILE_FAULTS_LAST    If set, the disk is full from then on: all that needs room fails too.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long points;

static bool fails(const char* function, const char* path, bool needs_room) {
  const char* folder = getenv("FILE_FAULTS_FOLDER");
  if (strncmp(path, folder, strlen(folder)) != 0) return false;
  const long late = points++ - strtol(getenv("FILE_FAULTS_POINT"), NULL, 10);
  if (late == 0) fprintf(stderr, "struck: %s\n", function);
  if (late < 0 || (late > 0 && !(needs_room && getenv("FILE_FAULTS_LAST") != NULL))) return false;
  errno = ENOSPC;
  return true;
}

struct Path {
  char text[PATH_MAX];
};

static struct Path path_of(int file) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  struct Path path = {""};
  if (readlink(link, path.text, sizeof path.text - 1) < 0) path.text[0] = '\0';
  return path;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

int open(const char* path, int flags, ...) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return fails("open", path, creates) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

// It is two points: it fails, or it takes only half of what it is given.
ssize_t write(int file, const void* data, size_t bytes) {
  const struct Path path = path_of(file);
  if (fails("write", path.text, true)) return -1;
  if (bytes > 1 && fails("a short write", path.text, true)) bytes /= 2;
  return syscall(SYS_write, file, data, bytes);
}

// The descriptor is gone even so. This is when a network file system reports a full disk.
int close(int file) {
  const struct Path path = path_of(file);
  const int result = (int)syscall(SYS_close, file);
  return fails("close", path.text, false) ? -1 : result;
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  if (fails("link", to, true)) return -1;
  return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int link(const char* from, const char* to) { return linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }

int rename(const char* from, const char* to) {
  return fails("rename", to, access(to, F_OK) != 0) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
