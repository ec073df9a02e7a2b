// Matches sends with receives, so that either side can give a message up.
//
// MPI cannot take a send back, and a receive that it has not matched may stay for ever. So a send
// is announced by a letter, its *envelope*, and a receive is handed to MPI only once that has come.
// What nobody wants any more is received and thrown away. Thus every MPI call ends, as long as the
// ranks live. A few bytes go in the envelope itself, and more under a tag that the sender chooses.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "drivers/mpi/link.h"
#include "drivers/mpi/message.h"
#include "hal/linked_list.h"

namespace plait::drivers::mpi {

// With "rank N: " in front, unless it begins with a rank already.
Error from_rank(int rank, const Error& cause);

// One thread at a time may use it and its link. If a method throws, close() must follow.
class Switchboard {
 public:
  explicit Switchboard(Link& link) : link_(link) {}
  ~Switchboard();

  // Numbers count from 0. What comes for a lane that is not yet open is kept.
  uint64_t open_lane();
  // Fails its messages, present and future, but lets receives that are moving end first.
  void close_lane(uint64_t lane, const Error& cause);
  // Fails all messages at once.
  void close(const Error& cause) noexcept;

  // Both do nothing to a message that has been withdrawn.
  void start(Message& message);
  // Unless the bytes are on their way, it fails, and so does the receive of a send.
  void withdraw(Message& message, const Error& cause);

  void read_envelope(int sender, std::string_view letter);

  // Whether a message has been started and is not over.
  bool is_waiting() const { return unfinished_sends_ != 0 || is_receiving(); }
  bool is_receiving() const { return unfinished_receives_ != 0; }
  bool has_finished() const { return first_over_ != nullptr; }
  // The messages that are over since the last time, or null, for finish_all().
  Message* take_finished();
  static void finish_all(Message* finished) noexcept;

 private:
  struct Envelope {
    Address address;
    int64_t bytes;
    uint32_t label_bytes;  // The label follows, and then the enclosed bytes or the cause.
    int32_t tag;           // Or one of these.
  };
  static constexpr int kEnclosed = -1;
  static constexpr int kRefused = -2;  // In place of a send.
  static constexpr int kRevoked = -3;  // After one.

  struct Arrival {
    int sender;
    Envelope envelope;
    std::string enclosure;
  };

  // Memory that MPI has.
  struct Flight final : Link::Request {
    void end() override { board->land(*this); }

    Switchboard* board = nullptr;
    Message* message = nullptr;  // Null if nobody waits for it.
    Ref<Object> memory;
    std::optional<int> own_tag;
    hal::Links<Flight> links;
  };

  int64_t& unfinished(const Message& like) {
    return like.is_receive ? unfinished_receives_ : unfinished_sends_;
  }
  // Whether `enclosure` can be what follows it.
  static bool is_well_formed(const Envelope& envelope, std::string_view enclosure);
  bool is_closed(uint64_t lane) const;
  bool fails_as_closed(Message& message);
  void conclude(Message& message, const Error* failure) noexcept;
  void write(int rank, const Envelope& envelope, std::string_view label, std::string_view rest);
  void write_cause(const Message& message, int tag, const Error& cause);
  void send(Message& message);
  void deliver(Message& message, int sender, const Envelope& envelope, std::string_view enclosure);
  void discard(int sender, const Envelope& envelope);
  Ref<Flight> take_off(Message* message);
  void land(Flight& flight);

  Link& link_;
  uint64_t next_lane_ = 0;
  std::set<uint64_t> open_lanes_;
  std::optional<Error> closed_;

  std::map<Address, Message*> expected_;  // Null for a receive that was withdrawn.
  std::map<Address, Arrival> arrived_;
  hal::LinkedList<Flight, &Flight::links> flights_;  // Retained.
  int used_tags_ = 0;
  std::vector<int> free_tags_;
  std::deque<Message*> lacking_tags_;

  int64_t unfinished_sends_ = 0;
  int64_t unfinished_receives_ = 0;
  Message* first_over_ = nullptr;
  Message* last_over_ = nullptr;
};

}  // namespace plait::drivers::mpi
