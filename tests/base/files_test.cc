#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/mapped_file.h"
#include "tests/base/rejects.h"
#include "tests/base/scratch_folder.h"

namespace plait {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(AtomicFile, ReplacesTheOldFileOnlyAtCommit) {
  const ScratchFolder folder;
  AtomicFile file(folder.write("out", "old"));
  file.append("new");
  EXPECT_EQ(folder.read("out"), "old");
  file.commit();
  EXPECT_EQ(folder.read("out"), "new");
  EXPECT_THAT(folder.names(), ElementsAre("out"));
}

TEST(AtomicFile, LeavesNothingWithoutACommit) {
  const ScratchFolder folder;
  AtomicFile(folder.path("out")).append("half");
  EXPECT_THAT(folder.names(), ElementsAre());
}

void write_whole(const std::string& path, std::string_view text) {
  AtomicFile file(path);
  file.append(text);
  file.commit();
}

TEST(AtomicFile, WritesThroughADescriptorAndKeepsWhatElseThatGets) {
  const ScratchFolder folder;
  const int log = open(folder.write("log", "").c_str(), O_WRONLY);
  std::filesystem::create_symlink(fmt::format("/dev/fd/{}", log), folder.path("link"));
  ASSERT_EQ(write(log, "a", 1), 1);
  write_whole(fmt::format("/proc/self/fd/{}", log), "b");
  write_whole(folder.path("link"), "c");
  ASSERT_EQ(write(log, "d", 1), 1);
  close(log);
  EXPECT_EQ(folder.read("log"), "abcd");
  EXPECT_REJECTS(write_whole(folder.path("link"), "e"), "link: cannot write: Bad file descriptor");
  EXPECT_TRUE(std::filesystem::is_symlink(folder.path("link")));
}

TEST(AtomicFile, KeepsALinkThatLeadsNowhere) {
  const ScratchFolder folder;
  std::filesystem::create_symlink("new", folder.path("link"));
  write_whole(folder.path("link"), "text");
  EXPECT_EQ(folder.read("new"), "text");
  std::filesystem::create_symlink("loop", folder.path("loop"));
  EXPECT_REJECTS(write_whole(folder.path("loop"), ""), "Too many levels of symbolic links");
}

TEST(AtomicFile, WritesThroughASymbolicLink) {
  const ScratchFolder folder;
  std::filesystem::create_symlink(folder.write("real", "old"), folder.path("link"));
  write_whole(folder.path("link"), "new");
  EXPECT_EQ(folder.read("real"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(folder.path("link")));
}

TEST(AtomicFile, ThoseThatAreCommittedTogetherAllAppearOrNoneDoes) {
  const ScratchFolder folder;
  folder.write("old", "old");
  const auto write_three = [&](bool is_obstructed) {
    AtomicFile old(folder.path("old")), fresh(folder.path("fresh")), last(folder.path("last"));
    for (AtomicFile* file : {&old, &fresh, &last}) file->append("new");
    if (is_obstructed) std::filesystem::create_directory(folder.path("last"));
    AtomicFile::commit_together({&old, nullptr, &fresh, &last});
  };
  EXPECT_REJECTS(write_three(true), "last: cannot write: Is a directory");
  EXPECT_THAT(folder.names(), ElementsAre("last", "old"));
  EXPECT_EQ(folder.read("old"), "old");

  std::filesystem::remove(folder.path("last"));
  write_three(false);
  EXPECT_THAT(folder.names(), ElementsAre("fresh", "last", "old"));
  EXPECT_EQ(folder.read("old"), "new");
}

TEST(AtomicFile, NamesTheDestinationThatItCannotWrite) {
  const ScratchFolder folder;
  EXPECT_REJECTS(AtomicFile(folder.path("absent/out")), "absent/out: cannot write: No such file");
  EXPECT_REJECTS(AtomicFile(folder.path("")), "Is a directory");
  EXPECT_REJECTS(AtomicFile(""), "name is empty");
  EXPECT_REJECTS(AtomicFile("/dev/full").append("x"), "/dev/full: cannot write: No space left");
}

TEST(MappedFile, EvictedPagesCanStillBeRead) {
  const ScratchFolder folder;
  const std::string contents(10'000, 'x');
  const MappedFile file(folder.write("in", contents));
  file.evict(file.bytes().subspan(5'000));
  EXPECT_EQ(file.text(), contents);
}

TEST(MappedFile, MapsAnEmptyFile) {
  const ScratchFolder folder;
  EXPECT_EQ(MappedFile(folder.write("in", "")).text(), "");
}

TEST(MappedFile, RefusesWhatIsNotAPlainFile) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo(folder.path("pipe").c_str(), 0600), 0);
  EXPECT_REJECTS(MappedFile(folder.path("pipe")), "pipe: is not a plain file");
  EXPECT_REJECTS(MappedFile(folder.path("")), "is a folder");
  EXPECT_REJECTS(MappedFile(folder.path("absent")), "absent: cannot open: No such file");
}

TEST(RecogniseFile, NamesWhatPeopleMixUp) {
  EXPECT_EQ(recognise_file(""), "an empty file");
  EXPECT_EQ(recognise_file("\x93NUMPY\x01"), "a NumPy array");
  EXPECT_EQ(recognise_file("\x08\x07\x12\x07pytorch"), "an ONNX model");
  EXPECT_EQ(recognise_file("\x40\0\0\0\0\0\0\0{\"x\":"s), "a safetensors file");
  EXPECT_EQ(recognise_file("<!DOCTYPE html>"), "an HTML page");
  EXPECT_THAT(recognise_file("version https://git-lfs.github.com"), HasSubstr("git lfs pull"));
  EXPECT_THAT(recognise_file("PK\x03\x04....module.fb"), HasSubstr("an IREE module"));
  EXPECT_EQ(recognise_file("plain words"), "");
}

}  // namespace
}  // namespace plait
