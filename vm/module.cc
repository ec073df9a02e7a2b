#include "vm/module.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "vm/file_layout.h"
#include "vm/tables.h"
#include "vm/verifier.h"

namespace plait::vm {
namespace {

constexpr size_t kMemoryAlignment = 16;

[[noreturn]] void damaged(std::string_view why) {
  fail(ErrorCode::kDataLoss, "the module is damaged: {}", why);
}

// Returns the FlatBuffer.
std::span<const std::byte> check_header(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::string_view magic(kMagic.data(), kMagic.size());
  if (text.empty() || !magic.starts_with(text.substr(0, magic.size()))) {
    if (text.starts_with(magic.substr(0, 6))) damaged("was it copied as text?");
    const std::string_view seen = recognise_file(text);
    if (seen.empty()) reject("not a Plait module (plait-compile makes them)");
    reject("not a Plait module, but {}{}", seen,
           seen == "an ONNX model" ? " (compile it with plait-compile first)" : "");
  }
  FileHeader header;
  if (bytes.size() < sizeof header) {
    fail(ErrorCode::kDataLoss, "the module is truncated: it has only {} bytes", bytes.size());
  }
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version > kFormatVersion) {
    fail(ErrorCode::kUnsupported,
         "the module needs a newer Plait: it has format version {}, and Plait {} reads up to {}",
         header.version, PLAIT_VERSION, kFormatVersion);
  }
  std::span<const std::byte> flatbuffer = bytes.subspan(sizeof header);
  const bool whole = header.flatbuffer_size <= flatbuffer.size();
  if (whole) flatbuffer = flatbuffer.first(header.flatbuffer_size);
  // The checksum goes first where it can, because it vouches for the size.
  if (whole ? header.compute_checksum(flatbuffer) != header.checksum
            : bytes.size() >= header.file_size) {
    damaged("its header or its code fails its checksum");
  }
  if (bytes.size() < header.file_size) {
    fail(ErrorCode::kDataLoss, "the module is truncated: it has {} of its {} bytes", bytes.size(),
         header.file_size);
  }
  if (bytes.size() > header.file_size) {
    damaged(fmt::format("it has {} bytes, but should have {}", bytes.size(), header.file_size));
  }
  return flatbuffer;
}

}  // namespace

Ref<Module> Module::load(const std::string& path, std::string_view name) {
  Ref<Module> module(new Module(name.empty() ? path : std::string(name)));
  module->read(module->file_.emplace(path).bytes());
  return module;
}

Ref<Module> Module::borrow(std::span<const std::byte> bytes, std::string name,
                           std::function<void()> release) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kMemoryAlignment != 0) {
    reject("{}: a module in memory must be aligned to {} bytes", name, kMemoryAlignment);
  }
  Ref<Module> module(new Module(std::move(name)));
  module->read(bytes);
  module->release_ = std::move(release);
  return module;
}

Ref<Module> Module::adopt(std::vector<std::byte> bytes, std::string name) {
  Ref<Module> module = borrow(bytes, std::move(name));
  module->adopted_ = std::move(bytes);
  return module;
}

Module::~Module() {
  if (release_) release_();
}

void Module::read(std::span<const std::byte> bytes) try {
  bytes_ = bytes;
  const std::span<const std::byte> flatbuffer = check_header(bytes);
  if (!unpack_tables(flatbuffer, contents_)) damaged("its tables are malformed");
  if (!contents_.program) contents_.program = std::make_unique<schema::ProgramT>();
  evict(flatbuffer);
  try {
    verify(contents_);
  } catch (const Error& error) {
    damaged(error.what());
  }
  read_segments(bytes, sizeof(FileHeader) + flatbuffer.size());
} catch (const Error& error) {
  throw error.at(name_);
}

void Module::read_segments(std::span<const std::byte> bytes, uint64_t offset) {
  const size_t table_size = contents_.segments.size() * sizeof(uint64_t);
  if (table_size > bytes.size() - offset) damaged("its segments do not fit in it");
  const uint64_t limit = bytes.size() - table_size;
  for (const auto& segment : contents_.segments) {
    const uint64_t start = segment_offset_after(offset);
    if (start > limit || segment->size > limit - start) damaged("its segments do not fit in it");
    Sealed sealed = {segment->name, bytes.subspan(offset, start + segment->size - offset)};
    std::memcpy(&sealed.checksum, &bytes[limit + segments_.size() * sizeof(uint64_t)],
                sizeof(uint64_t));
    sealed.name.starts_with(kWeightsSegment) ? weights_.push_back(sealed) : check(sealed);
    segments_.push_back(bytes.subspan(start, segment->size));
    offset = start + segment->size;
  }
  if (offset != limit) damaged("its segments do not fill it");
  Checksum whole;
  whole.add(bytes.first(sizeof(FileHeader)));
  whole.add(bytes.last(table_size));
  fingerprint_ = whole.value();
}

void Module::verify_weights() const try {
  for (const Sealed& segment : weights_) check(segment);
} catch (const Error& error) {
  throw error.at(name_);
}

void Module::check(const Sealed& segment) const {
  const std::span<const std::byte> range = segment.bytes;
  constexpr size_t kStepBytes = size_t{4} << 20;
  Checksum checksum;
  for (size_t done = 0; done < range.size(); done += kStepBytes) {
    const auto step = range.subspan(done, std::min(kStepBytes, range.size() - done));
    checksum.add(step);
    evict(step);
  }
  if (checksum.value() != segment.checksum) {
    damaged(fmt::format("segment {} fails its checksum", quote(segment.name)));
  }
}

void Module::evict(std::span<const std::byte> range) const {
  if (file_) file_->evict(range);
}

int32_t Module::find_export(std::string_view name, std::string_view type) const {
  std::vector<std::string> others;
  for (size_t i = 0; i < contents_.functions.size(); ++i) {
    const schema::FunctionT& function = *contents_.functions[i];
    if (!function.exported) continue;
    if (function.name == name && function.type == type) return static_cast<int32_t>(i);
    if (function.name == name) {
      reject("{}: function {} has type \"{}\", not \"{}\"", name_, quote(name), function.type,
             type);
    }
    others.push_back(function.name);
  }
  fail(ErrorCode::kNotFound, "{}: exports no function {}{}", name_, quote(name),
       suggestion(name, others));
}

}  // namespace plait::vm
