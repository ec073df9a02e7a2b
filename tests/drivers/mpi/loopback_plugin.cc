#include "tests/drivers/mpi/loopback_plugin.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "drivers/mpi/plugin/plugin.h"

struct plait_mpi_group {  // NOLINT(readability-identifier-naming): the header's name.
  plait::drivers::mpi::LoopbackSeat seat;
};

namespace plait::drivers::mpi {
namespace {

constexpr int kInjected = 1;
constexpr int kTruncated = 2;

struct Send {
  LoopbackSeat from;
  int to;
  int tag;
  std::string_view bytes;
  bool is_copied;  // If so it is over at once, and otherwise when it has been received.
  std::string copy;
};

struct Receive {
  LoopbackSeat at;
  int from;
  int tag;
  char* room;
  size_t bytes;

  bool takes(const Send& send) const {
    return send.from.job == at.job && send.to == at.rank && send.tag == tag &&
           (from == PLAIT_MPI_ANY_RANK || from == send.from.rank);
  }
};

struct Fault {
  LoopbackSeat seat = {};
  int64_t countdown = 0;
  bool is_lasting = false;
  bool has_struck = false;
};

bool is_same(const LoopbackSeat& a, const LoopbackSeat& b) {
  return a.job == b.job && a.rank == b.rank;
}

struct Network {
  bool is_down(const LoopbackSeat& seat) const {
    return is_same(seat, fault.seat) && fault.has_struck && fault.is_lasting;
  }
  // Counts an event.
  bool fails(const LoopbackSeat& seat) {
    const bool strikes = is_same(seat, fault.seat) && --fault.countdown == 0;
    fault.has_struck |= strikes;
    return strikes || is_down(seat);
  }

  void match_receives_of(const LoopbackSeat& seat) {
    std::erase_if(receives, [&](const auto& entry) {
      const auto& [request, receive] = entry;
      if (!is_same(receive.at, seat)) return false;
      const auto found =
          std::ranges::find_if(sends, [&](const auto& it) { return receive.takes(it.second); });
      if (found == sends.end()) return false;
      const Send& send = found->second;
      const std::string_view bytes = send.is_copied ? send.copy : send.bytes;
      over[request] = bytes.copy(receive.room, receive.bytes) == bytes.size() ? 0 : kTruncated;
      if (!send.is_copied) over[found->first] = 0;
      sends.erase(found);
      return true;
    });
  }

  std::mutex mutex;
  int32_t newest_job = 0;
  plait_mpi_request last_request = 0;
  // By request, which is the order in which they were started.
  std::map<plait_mpi_request, Send> sends;
  std::map<plait_mpi_request, Receive> receives;
  std::map<plait_mpi_request, int> over;  // With their codes.
  Fault fault;
};

Network& network = *new Network;

void describe_error(int code, char* text, size_t size) {
  std::snprintf(text, size, "%s", code == kInjected ? "an injected fault" : "message truncated");
}

int open_group(const int64_t* communicator, void (* /*on_finalize*/)(void*), void* /*user_data*/,
               plait_mpi_group** group, int* rank, int* size, plait_mpi_request* request) {
  const auto seat = std::bit_cast<LoopbackSeat>(*communicator);
  *group = new plait_mpi_group{seat};
  *rank = seat.rank;
  *size = seat.size;
  const std::scoped_lock lock(network.mutex);
  network.newest_job = seat.job;
  network.over[*request = ++network.last_request] = 0;
  return 0;
}

void close_group(plait_mpi_group* group, plait_mpi_ending /*ending*/) {
  const std::scoped_lock lock(network.mutex);
  const LoopbackSeat seat = group->seat;
  std::erase_if(network.receives, [&](const auto& it) { return is_same(it.second.at, seat); });
  delete group;
}

int test(plait_mpi_group* group, int count, const plait_mpi_request* requests, int* over,
         int* positions, int* codes) {
  const std::scoped_lock lock(network.mutex);
  *over = 0;
  if (network.is_down(group->seat)) return kInjected;
  network.match_receives_of(group->seat);
  for (int position = 0; position < count; ++position) {
    const auto found = network.over.extract(requests[position]);
    if (!found) continue;
    positions[*over] = position;
    codes[(*over)++] = network.fails(group->seat) ? kInjected : found.mapped();
  }
  return 0;
}

void cancel(plait_mpi_request request) {
  const std::scoped_lock lock(network.mutex);
  if (network.receives.erase(request) != 0) network.over[request] = 0;
}

template <bool kIsCopied>
int send(plait_mpi_group* group, const void* data, int bytes, int peer, int tag,
         plait_mpi_request* request) {
  const std::scoped_lock lock(network.mutex);
  if (network.fails(group->seat)) return kInjected;
  const std::string_view view(static_cast<const char*>(data), bytes);
  *request = ++network.last_request;
  network.sends[*request] = {group->seat, peer,      tag,
                             view,        kIsCopied, std::string(kIsCopied ? view : "")};
  if (kIsCopied) network.over[*request] = 0;
  return 0;
}

int receive(plait_mpi_group* group, void* data, int bytes, int peer, int tag,
            plait_mpi_request* request) {
  const std::scoped_lock lock(network.mutex);
  if (network.fails(group->seat)) return kInjected;
  *request = ++network.last_request;
  network.receives[*request] = {group->seat, peer, tag, static_cast<char*>(data),
                                static_cast<size_t>(bytes)};
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

bool plait_loopback_fail(int rank, int64_t nth, bool lasting) {
  const std::scoped_lock lock(network.mutex);
  const Fault next = {{network.newest_job, static_cast<int16_t>(rank)}, nth, lasting};
  return std::exchange(network.fault, next).has_struck;
}

// NOLINTNEXTLINE(readability-identifier-naming): it is PLAIT_MPI_SYMBOL.
extern const plait_mpi_api plait_mpi_api_2 = {.struct_size = sizeof(plait_mpi_api),
                                              .describe_error = describe_error,
                                              .open = open_group,
                                              .close = close_group,
                                              .test = test,
                                              .cancel = cancel,
                                              .send = send<true>,
                                              .receive = receive,
                                              .send_when_received = send<false>};
}
#pragma GCC visibility pop

}  // namespace plait::drivers::mpi
