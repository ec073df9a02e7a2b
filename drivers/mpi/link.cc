#include "drivers/mpi/link.h"

#include <algorithm>
#include <array>
#include <thread>
#include <tuple>
#include <utility>

#include "drivers/mpi/library.h"
#include "drivers/mpi/wire.h"
#include "hal/spin.h"

namespace plait::drivers::mpi {
namespace {

constexpr int kLetterTag = PLAIT_MPI_LAST_TAG;
// MPI counts in ints. It matches the calls of one tag in order.
constexpr size_t kMostBytesInCall = size_t{1} << 30;

}  // namespace

// A letter travels in pieces, so that one receive takes them all.
struct Link::Piece final : Request, hal::Recycled {
  struct Contents {
    int32_t sender;
    uint16_t size;
    Kind kind;
    uint8_t is_last;
    std::array<char, 3072> bytes;  // Few enough for any MPI to send them without a handshake.
  } contents;
};

Link::Link(std::optional<int64_t> communicator, std::chrono::nanoseconds joining_time,
           void (*on_finalize)(void*), void* user_data)
    : api_(load_plugin()), inbox_(new Piece) {
  plait_mpi_request opened = 0;
  const int code = api_.open(communicator ? &*communicator : nullptr, on_finalize, user_data,
                             &group_, &rank_, &size_, &opened);
  if (code != 0) throw plugin_error(api_, code);
  try {
    await_group(opened, joining_time);
    unfinished_letters_.resize(size_);
  } catch (...) {
    api_.close(group_, PLAIT_MPI_UNANSWERED);
    throw;
  }
}

Link::~Link() = default;

void Link::await_group(plait_mpi_request opened, std::chrono::nanoseconds limit) {
  const hal::Clock::time_point start = hal::Clock::now();
  while (true) {
    int over = 0, position = 0, outcome = 0;
    check(api_.test(group_, 1, &opened, &over, &position, &outcome));
    check(outcome);
    if (over != 0) return;
    if (hal::Clock::now() - start > limit) {
      fail(ErrorCode::kDeadlineExceeded, "rank {}: not all {} ranks have joined after {:g} s",
           rank_, size_, std::chrono::duration<double>(limit).count());
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void Link::close(plait_mpi_ending ending) noexcept {
  for (size_t i = 0; i < requests_.size(); ++i) {
    if (requests_[i].get() == inbox_.get()) api_.cancel(handles_[i]);
  }
  int count = 0;
  api_.test(group_, static_cast<int>(handles_.size()), handles_.data(), &count, positions_.data(),
            codes_.data());
  for (const int position : std::span(positions_).first(count)) requests_[position] = nullptr;
  for (Ref<Request>& request : requests_) std::ignore = request.leak();
  api_.close(group_, ending);
}

void Link::check(int code) const {
  if (code != 0) throw plugin_error(api_, code).at(fmt::format("rank {}", rank_));
}

template <typename Call>
void Link::start(const Ref<Request>& request, Call call) {
  // Once the call is made, nothing may throw.
  if (handles_.size() == positions_.size()) {
    const size_t room = 2 * handles_.size() + 8;
    handles_.reserve(room);
    requests_.reserve(room);
    over_.resize(room);
    codes_.resize(room);
    positions_.resize(room);
  }
  plait_mpi_request handle = 0;
  check(call(&handle));
  handles_.push_back(handle);
  requests_.push_back(request);
  ++request->unfinished_calls_;
}

void Link::write(int rank, Kind kind, std::initializer_list<std::string_view> parts) {
  const auto* next = parts.begin();
  std::string_view part;
  for (bool is_last = false; !is_last;) {
    const Ref<Piece> piece(new (*blocks_) Piece);
    Piece::Contents& contents = piece->contents;
    size_t size = 0;
    while (size < contents.bytes.size() && !is_last) {
      if (part.empty() && next != parts.end()) part = *next++;
      const size_t copied = part.copy(&contents.bytes[size], contents.bytes.size() - size);
      part.remove_prefix(copied);
      size += copied;
      is_last = part.empty() && next == parts.end();
    }
    contents.sender = rank_;
    contents.size = size;
    contents.kind = kind;
    contents.is_last = is_last ? 1 : 0;
    const auto bytes = static_cast<int>(offsetof(Piece::Contents, bytes) + size);
    start(piece, [&](plait_mpi_request* handle) {
      return api_.send(group_, &contents, bytes, rank, kLetterTag, handle);
    });
  }
}

void Link::send(std::span<const std::byte> bytes, int rank, int tag, const Ref<Request>& request) {
  for (size_t done = 0; done < bytes.size(); done += kMostBytesInCall) {
    const auto count = static_cast<int>(std::min(bytes.size() - done, kMostBytesInCall));
    start(request, [&](plait_mpi_request* handle) {
      return api_.send_when_received(group_, &bytes[done], count, rank, tag, handle);
    });
  }
}

void Link::receive(std::span<std::byte> bytes, int rank, int tag, const Ref<Request>& request) {
  for (size_t done = 0; done < bytes.size(); done += kMostBytesInCall) {
    const auto count = static_cast<int>(std::min(bytes.size() - done, kMostBytesInCall));
    start(request, [&](plait_mpi_request* handle) {
      return api_.receive(group_, &bytes[done], count, rank, tag, handle);
    });
  }
}

std::optional<Link::Letter> Link::poll() {
  if (!listens_) {
    start(inbox_, [&](plait_mpi_request* handle) {
      return api_.receive(group_, &inbox_->contents, sizeof inbox_->contents, PLAIT_MPI_ANY_RANK,
                          kLetterTag, handle);
    });
    listens_ = true;
  }
  int count = 0;
  check(api_.test(group_, static_cast<int>(handles_.size()), handles_.data(), &count,
                  positions_.data(), codes_.data()));
  if (count == 0) return std::nullopt;

  // MPI has freed those handles, so they go before anything can throw.
  for (int i = 0; i < count; ++i) {
    over_[i] = std::move(requests_[positions_[i]]);
    if (over_[i].get() == inbox_.get()) listens_ = false;
  }
  size_t kept = 0;
  for (size_t i = 0; i < requests_.size(); ++i) {
    if (!requests_[i]) continue;
    handles_[kept] = handles_[i];
    std::swap(requests_[kept++], requests_[i]);
  }
  handles_.resize(kept);
  requests_.resize(kept);

  for (int i = 0; i < count; ++i) check(codes_[i]);
  for (int i = 0; i < count; ++i) {
    const Ref<Request> request = std::move(over_[i]);  // Its end may start calls.
    if (--request->unfinished_calls_ == 0) request->end();
  }
  return listens_ ? std::nullopt : read_inbox();
}

std::optional<Link::Letter> Link::read_inbox() {
  const Piece::Contents& piece = inbox_->contents;
  require_well_formed(piece.sender >= 0 && piece.sender < size_ &&
                          piece.size <= piece.bytes.size() && piece.kind <= Kind::kFarewell &&
                          piece.is_last <= 1,
                      "a letter");
  std::string_view bytes(piece.bytes.data(), piece.size);
  if (std::string& earlier = unfinished_letters_[piece.sender];
      piece.is_last == 0 || !earlier.empty()) {
    earlier += bytes;
    if (piece.is_last == 0) return std::nullopt;
    bytes = long_letter_ = std::exchange(earlier, {});
  }
  return Letter{piece.sender, piece.kind, bytes};
}

}  // namespace plait::drivers::mpi
