#include <zip.h>

#include "base/error.h"
#include "tools/values/archive.h"
#include "tools/values/npy.h"

namespace plait::tools {
namespace {

// Deflate, which NumPy uses, takes at least 2 bits for each 258 bytes.
constexpr uint64_t kMostInflation = 1032;

[[noreturn]] void report_damage(std::string_view cause) {
  fail(ErrorCode::kDataLoss, "is damaged or cut short: {}", cause);
}

std::shared_ptr<zip_t> open_zip(std::string_view bytes) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (!zip) {
    zip_source_free(source);
    report_damage(zip_error_strerror(&error));
  }
  return {zip, zip_discard};
}

// Inflates only the array, and then reads on to the end, where the checksum is tested.
HostTensor extract(zip_t* zip, zip_uint64_t index, size_t archive_size) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(zip, index, 0),
                                                                zip_fclose);
  zip_stat_t entry;
  if (!file || zip_stat_index(zip, index, 0, &entry) != 0) report_damage(zip_strerror(zip));
  if (entry.size / kMostInflation > archive_size) {
    report_damage(fmt::format("it declares {} bytes, which an archive of {} cannot hold",
                              entry.size, archive_size));
  }
  const auto read_some = [&](char* destination, size_t most) {
    const zip_int64_t count = zip_fread(file.get(), destination, most);
    if (count < 0) report_damage(zip_file_strerror(file.get()));
    return static_cast<size_t>(count);
  };
  NpySource source = {entry.size, [&](char* destination, size_t count) {
                        for (size_t done = 0; done < count;) {
                          const size_t more = read_some(destination + done, count - done);
                          if (more == 0) report_damage("it has less than it declares");
                          done += more;
                        }
                      }};
  HostTensor tensor = read_npy(source);
  if (char next = 0; read_some(&next, 1) != 0) report_damage("there is more than its array");
  return tensor;
}

}  // namespace

Archive open_npz(std::string_view bytes) {
  const std::shared_ptr<zip_t> zip = open_zip(bytes);
  Archive archive;
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    const char* stored_name = zip_get_name(zip.get(), index, 0);
    const std::string_view name = stored_name ? stored_name : "";
    if (!name.ends_with(".npy")) continue;
    archive[std::string(name.substr(0, name.size() - 4))] = [zip, index, size = bytes.size()] {
      return extract(zip.get(), index, size);
    };
  }
  if (archive.empty())
    reject("is a zip archive with no NumPy arrays in it, such as a PyTorch checkpoint");
  return archive;
}

}  // namespace plait::tools
