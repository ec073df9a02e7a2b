#include "drivers/mpi/switchboard.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <memory>
#include <utility>

#include "drivers/mpi/wire.h"
#include "hal/failure.h"

namespace plait::drivers::mpi {
namespace {

// With its envelope and a label, that is still one piece of a letter.
constexpr size_t kMostEnclosedBytes = 2048;

struct Scratch final : Object {
  explicit Scratch(int64_t size) : bytes(new std::byte[size]) {}

  const std::unique_ptr<std::byte[]> bytes;
};

}  // namespace

Error from_rank(int rank, const Error& cause) {
  constexpr std::string_view kWord = "rank ";
  const std::string_view text = cause.what();
  const bool names_one = text.starts_with(kWord) && text.size() > kWord.size() &&
                         std::isdigit(static_cast<unsigned char>(text[kWord.size()])) != 0;
  return names_one ? hal::unshared(cause) : cause.at(fmt::format("rank {}", rank));
}

Switchboard::~Switchboard() {
  while (Flight* const flight = flights_.first) {
    flights_.remove(*flight);
    flight->release();
  }
}

uint64_t Switchboard::open_lane() {
  open_lanes_.insert(next_lane_);
  return next_lane_++;
}

bool Switchboard::is_closed(uint64_t lane) const {
  return closed_ || (lane < next_lane_ && !open_lanes_.contains(lane));
}

void Switchboard::close_lane(uint64_t lane, const Error& cause) {
  if (closed_ || open_lanes_.erase(lane) == 0) return;
  for (auto it = expected_.lower_bound({lane}); it != expected_.end() && it->first.lane == lane;) {
    if (it->second != nullptr) conclude(*it->second, &cause);
    it = expected_.erase(it);
  }
  std::erase_if(lacking_tags_, [&](Message* message) {
    if (message->address.lane == lane) conclude(*message, &cause);
    return message->address.lane == lane;
  });
  for (Flight* it = flights_.first; it != nullptr; it = it->links.next) {
    if (it->message == nullptr || it->message->is_receive) continue;
    if (it->message->address.lane == lane) conclude(*std::exchange(it->message, nullptr), &cause);
  }
  for (auto it = arrived_.lower_bound({lane}); it != arrived_.end() && it->first.lane == lane;) {
    const Arrival arrival = std::move(it->second);
    it = arrived_.erase(it);
    discard(arrival.sender, arrival.envelope);
  }
}

void Switchboard::close(const Error& cause) noexcept {
  if (closed_) return;
  closed_ = hal::unshared(cause);
  for (const auto& [address, message] : expected_) {
    if (message != nullptr) conclude(*message, &cause);
  }
  expected_.clear();
  for (Message* message : lacking_tags_) conclude(*message, &cause);
  lacking_tags_.clear();
  for (Flight* it = flights_.first; it != nullptr; it = it->links.next) {
    if (it->message != nullptr) conclude(*std::exchange(it->message, nullptr), &cause);
  }
  try {
    for (const auto& [address, arrival] : arrived_) discard(arrival.sender, arrival.envelope);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the senders then give up in time.
  }
  arrived_.clear();
}

bool Switchboard::fails_as_closed(Message& message) {
  if (!is_closed(message.address.lane)) return false;
  const Error cause = closed_.value_or(Error(ErrorCode::kCancelled, "the call has ended"));
  conclude(message, &cause);
  return true;
}

void Switchboard::conclude(Message& message, const Error* failure) noexcept {
  if (message.stage_ == Message::Stage::kOver) return;
  if (message.stage_ != Message::Stage::kNew) --unfinished(message);
  message.stage_ = Message::Stage::kOver;
  if (failure != nullptr) message.failure_ = hal::unshared(*failure);
  (first_over_ != nullptr ? last_over_->next_over_ : first_over_) = &message;
  last_over_ = &message;
}

Message* Switchboard::take_finished() { return std::exchange(first_over_, nullptr); }

void Switchboard::finish_all(Message* finished) noexcept {
  while (Message* const message = finished) {
    finished = message->next_over_;
    const std::optional<Error> failure = std::move(message->failure_);
    message->finish(failure ? &*failure : nullptr);
  }
}

void Switchboard::write(int rank, const Envelope& envelope, std::string_view label,
                        std::string_view rest) {
  const std::string_view head(reinterpret_cast<const char*>(&envelope), sizeof envelope);
  link_.write(rank, Link::Kind::kEnvelope, {head, label, rest});
}

void Switchboard::write_cause(const Message& message, int tag, const Error& cause) {
  write(message.peer, {message.address, 0, 0, tag}, {}, WireWriter().put_error(cause).take());
}

void Switchboard::start(Message& message) try {
  if (message.stage_ != Message::Stage::kNew || fails_as_closed(message)) return;
  message.stage_ = Message::Stage::kWaiting;
  ++unfinished(message);
  if (!message.is_receive) return send(message);
  if (const auto found = arrived_.extract(message.address)) {
    const auto& [sender, envelope, enclosure] = found.mapped();
    return deliver(message, sender, envelope, enclosure);
  }
  expected_.emplace(message.address, &message);
} catch (...) {
  const Error cause = hal::current_failure();
  if (message.stage_ != Message::Stage::kMoving) conclude(message, &cause);
  throw;
}

void Switchboard::withdraw(Message& message, const Error& cause) {
  if (message.stage_ == Message::Stage::kOver) return;
  if (message.stage_ == Message::Stage::kMoving) {
    if (!message.is_receive) write_cause(message, kRevoked, cause);
    return;
  }
  conclude(message, &cause);
  if (is_closed(message.address.lane)) return;
  if (!message.is_receive) {
    std::erase(lacking_tags_, &message);
    write_cause(message, kRefused, cause);
  } else if (const auto found = arrived_.extract(message.address)) {
    discard(found.mapped().sender, found.mapped().envelope);
  } else {
    expected_[message.address] = nullptr;
  }
}

void Switchboard::send(Message& message) {
  Envelope envelope = {message.address, std::ssize(message.bytes),
                       static_cast<uint32_t>(message.label.size()), kEnclosed};
  if (message.bytes.size() <= kMostEnclosedBytes) {
    write(message.peer, envelope, message.label,
          {reinterpret_cast<const char*>(message.bytes.data()), message.bytes.size()});
    return conclude(message, nullptr);
  }
  if (free_tags_.empty()) {
    if (used_tags_ == Link::kTags) return lacking_tags_.push_back(&message);
    free_tags_.push_back(used_tags_++);
  }
  envelope.tag = free_tags_.back();
  free_tags_.pop_back();
  const Ref<Flight> flight = take_off(&message);
  flight->own_tag = envelope.tag;
  write(message.peer, envelope, message.label, {});
  link_.send(message.bytes, message.peer, envelope.tag, flight);
}

bool Switchboard::is_well_formed(const Envelope& envelope, std::string_view enclosure) {
  if (envelope.label_bytes > enclosure.size()) return false;
  const int64_t rest = std::ssize(enclosure) - envelope.label_bytes;
  if (envelope.tag == kRefused || envelope.tag == kRevoked) return envelope.bytes == 0;
  if (envelope.tag == kEnclosed) return envelope.bytes == rest;
  return envelope.tag >= 0 && envelope.tag < Link::kTags && rest == 0 && envelope.bytes > 0;
}

void Switchboard::read_envelope(int sender, std::string_view letter) {
  WireReader reader(letter);
  const auto envelope = reader.get<Envelope>();
  require_well_formed(is_well_formed(envelope, reader.rest()), "an envelope");
  if (envelope.tag == kRevoked) {
    const auto found = arrived_.find(envelope.address);
    if (found == arrived_.end()) return;  // It has been claimed.
    Arrival refusal = {sender, envelope, std::string(reader.rest())};
    refusal.envelope.tag = kRefused;
    return discard(sender, std::exchange(found->second, std::move(refusal)).envelope);
  }
  if (is_closed(envelope.address.lane)) return discard(sender, envelope);
  const auto found = expected_.find(envelope.address);
  if (found == expected_.end()) {
    Arrival arrival = {sender, envelope, std::string(reader.rest())};
    return require_well_formed(arrived_.emplace(envelope.address, std::move(arrival)).second,
                               "the address of a message");
  }
  // It stays listed until it has been dealt with, so that close() finds it if that throws.
  Message* const message = found->second;
  message != nullptr ? deliver(*message, sender, envelope, reader.rest())
                     : discard(sender, envelope);
  expected_.erase(found);
}

void Switchboard::deliver(Message& message, int sender, const Envelope& envelope,
                          std::string_view enclosure) {
  require_well_formed(sender == message.peer, "the address of a message");
  message.label = enclosure.substr(0, envelope.label_bytes);
  enclosure.remove_prefix(message.label.size());
  if (envelope.tag == kRefused) {
    const Error cause = from_rank(message.peer, WireReader(enclosure).get_error());
    conclude(message, &cause);
  } else if (envelope.bytes != std::ssize(message.bytes)) {
    const Error cause(ErrorCode::kInvalidArgument,
                      fmt::format("rank {} sent {} bytes where rank {} expected {}", message.peer,
                                  envelope.bytes, link_.rank(), message.bytes.size()));
    discard(message.peer, envelope);
    conclude(message, &cause);
  } else if (envelope.tag == kEnclosed) {
    enclosure.copy(reinterpret_cast<char*>(message.bytes.data()), message.bytes.size());
    conclude(message, nullptr);
  } else {
    link_.receive(message.bytes, message.peer, envelope.tag, take_off(&message));
  }
}

void Switchboard::discard(int sender, const Envelope& envelope) {
  if (envelope.tag < 0) return;
  const auto scratch = make_ref<Scratch>(envelope.bytes);
  const Ref<Flight> flight = take_off(nullptr);
  flight->memory = scratch;
  link_.receive({scratch->bytes.get(), static_cast<size_t>(envelope.bytes)}, sender, envelope.tag,
                flight);
}

Ref<Switchboard::Flight> Switchboard::take_off(Message* message) {
  Ref<Flight> flight = make_ref<Flight>();
  flight->board = this;
  if (message != nullptr) {
    flight->message = message;
    flight->memory = std::move(message->memory);
    message->stage_ = Message::Stage::kMoving;
  }
  flights_.append(*Ref(flight).leak());
  return flight;
}

void Switchboard::land(Flight& flight) {
  flights_.remove(flight);
  flight.release();  // The link still has it.
  if (flight.message != nullptr) conclude(*flight.message, nullptr);
  if (!flight.own_tag) return;
  free_tags_.push_back(*flight.own_tag);
  if (lacking_tags_.empty()) return;
  send(*lacking_tags_.front());
  lacking_tags_.pop_front();
}

}  // namespace plait::drivers::mpi
