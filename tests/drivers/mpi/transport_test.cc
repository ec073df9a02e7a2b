// What the conformance suite cannot see of ranks: transfers, failures of MPI, and bad messages.
#include <bit>

#include "drivers/mpi/channel.h"
#include "drivers/mpi/stand_in.h"
#include "drivers/mpi/wire.h"
#include "hal/cancellation.h"
#include "tests/drivers/mpi/ranks.h"
#include "tests/hal/rig.h"

namespace plait::drivers::mpi {
namespace {

using hal::failure_of;
using hal::Timepoint;
using hal::Words;
using testing::HasSubstr;

constexpr int kOneOnEach[] = {0, 1};
// The first travels in its envelope, and the second beside it.
constexpr int64_t kFewWords = 6;
constexpr int64_t kManyWords = 9000;

Words ramp(int64_t count, int32_t step = 1) {
  Words words(count);
  for (int32_t i = 0; i < count; ++i) words[i] = i * step;
  return words;
}

// One of two ranks, with a device, a stand-in for the other's, and its end of a channel.
struct Side {
  Side(int64_t communicator, std::chrono::nanoseconds patience)
      : rank(Rank::join(communicator, patience)),
        lane(rank->transport->open_lane()),
        channel(open_channel(rank->transport, kOneOnEach, lane, 1)[rank->transport->rank()]),
        peer(open_stand_in({.name = "peer", .stands_in_for = 1 - rank->transport->rank()},
                           rank->transport)) {}

  Timepoint all_reduce(const Ref<hal::Buffer>& data, hal::Cancellation* group = nullptr) const {
    const Timepoint done = hal::fresh_point();
    queue_all_reduce({.affinity = {rig.device.get()}, .signals = {&done, 1}, .cancellation = group},
                     *channel, hal::Reduction::kSum, ElementType::kI32, data, data,
                     data->size() / 4);
    return done;
  }
  // `queue` is queue_send or queue_receive.
  Timepoint transfer(decltype(queue_send) queue, hal::Buffer& data, uint64_t number) const {
    const Timepoint done = hal::fresh_point();
    queue({{peer.get()}, {}, {&done, 1}}, data, 0, data.size(), {lane, number});
    return done;
  }

  const Ref<Rank> rank;
  const uint64_t lane;
  const Ref<hal::Channel> channel;
  const std::unique_ptr<hal::Device> peer;
  const hal::Rig rig{"cpu,threads=1,spin=0"};
};

struct TwoRanks {
  explicit TwoRanks(std::chrono::nanoseconds patience = std::chrono::seconds(60))
      : a(communicators[0], patience), b(communicators[1], patience) {}
  ~TwoRanks() {
    a.rank->transport->close();
    b.rank->leave();
  }

  const std::vector<int64_t> communicators = loopback_communicators(2);
  const Side a, b;
};

TEST(Ranks, TransfersMeetByTicketInAnyOrderAndInAnyMemory) {
  const TwoRanks job;
  for (uint64_t number = 0; const int64_t count : {kFewWords, kManyWords}) {
    Words own = ramp(count, 2), wrapped(count);
    const Ref<hal::Buffer> pooled = job.b.rig.upload(Words(count));
    const auto wrap = [](Words& it) {
      return hal::Buffer::wrap(std::as_writable_bytes(std::span(it)));
    };
    hal::await({job.b.transfer(queue_receive, *pooled, number + 1),
                job.a.transfer(queue_send, *job.a.rig.upload(ramp(count)), number),
                job.a.transfer(queue_send, *wrap(own), number + 1),
                job.b.transfer(queue_receive, *wrap(wrapped), number)});
    EXPECT_EQ(wrapped, ramp(count));
    EXPECT_EQ(job.b.rig.download(*pooled), own);
    number += 2;
  }
}

TEST(Ranks, TransferOfAnotherSizeFailsOnlyItsReceive) {
  const TwoRanks job;
  const Timepoint sent = job.a.transfer(queue_send, *job.a.rig.upload(ramp(kManyWords)), 0);
  EXPECT_EQ(failure_of(job.b.transfer(queue_receive, *job.b.rig.upload({0}), 0)),
            "rank 0 sent 36000 bytes where rank 1 expected 4");
  EXPECT_EQ(failure_of(sent), "");
}

TEST(Ranks, ClosingALaneStopsWhatNobodyWillMeet) {
  const TwoRanks job;
  const Ref<hal::Buffer> data = job.a.rig.upload(ramp(kManyWords));
  const Timepoint started[] = {job.a.transfer(queue_send, *data, 0),
                               job.a.transfer(queue_receive, *job.a.rig.upload({0}), 1),
                               job.a.all_reduce(job.a.rig.upload(ramp(kManyWords)))};
  job.a.rank->transport->close_lane(job.a.lane, {ErrorCode::kCancelled, "the known cause"});
  for (const Timepoint& it : started) EXPECT_THAT(failure_of(it), HasSubstr("the known cause"));
  EXPECT_EQ(failure_of(job.a.transfer(queue_send, *data, 2)), "the call has ended");
}

TEST(Ranks, CancellationDoesNotWaitForARankThatIsLate) {
  const TwoRanks job;
  for (const int64_t count : {kFewWords, kManyWords}) {
    const Ref<hal::Cancellation> group = make_ref<hal::Cancellation>();
    const Timepoint early = job.a.all_reduce(job.a.rig.upload(ramp(count)), group.get());
    group->cancel({ErrorCode::kCancelled, "the known cause"});
    const Timepoint drained = hal::fresh_point();
    group->drain([drained] { hal::resolve({&drained, 1}); });
    hal::await({drained});

    EXPECT_EQ(failure_of(job.b.all_reduce(job.b.rig.upload(ramp(count)))),
              "rank 0: the known cause");
    EXPECT_EQ(failure_of(early), "the known cause");
    const Ref<hal::Buffer> data = job.b.rig.upload(ramp(count));
    hal::await({job.a.all_reduce(job.a.rig.upload(ramp(count))), job.b.all_reduce(data)});
    EXPECT_EQ(job.b.rig.download(*data), ramp(count, 2));
  }
}

TEST(Ranks, EachFailureOfMpiInTurnEndsTheJobWithItsCause) {
  int struck = 0;
  for (const int victim : {0, 1}) {
    const std::string cause = fmt::format("rank {}: MPI failed: an injected fault", victim);
    for (int64_t nth = 1;; ++nth, ++struck) {
      SCOPED_TRACE(fmt::format("event {} of rank {}", nth, victim));
      const TwoRanks job;
      const Side* const sides[] = {&job.a, &job.b};
      const Ref<hal::Buffer> data[] = {job.a.rig.upload(ramp(kManyWords)),
                                       job.b.rig.upload(ramp(kManyWords))};
      fail_loopback(victim, nth);
      const Timepoint done[] = {job.a.all_reduce(data[0]), job.b.all_reduce(data[1])};
      for (const int i : {0, 1}) {
        if (const std::string failure = failure_of(done[i]); !failure.empty()) {
          EXPECT_EQ(failure, cause);
        } else {
          EXPECT_EQ(sides[i]->rig.download(*data[i]), ramp(kManyWords, 2));
        }
      }
      if (!fail_loopback(victim, 0)) break;
      for (const Side* side : sides) EXPECT_EQ(failure_of(side->rank->end), cause);
    }
  }
  // Each rank starts and ends two envelopes, two sends and two receives, at the least.
  EXPECT_GE(struck, 2 * 12);
}

TEST(Ranks, CollectiveThatComesAfterTheEndIsToldItsCause) {
  const TwoRanks job;
  job.a.rank->transport->fail({ErrorCode::kDeadlineExceeded, "the known cause"});
  job.a.rank->leave();
  EXPECT_EQ(failure_of(job.a.all_reduce(job.a.rig.upload({1}))), "the known cause");
}

TEST(Ranks, RankWhoseMpiIsDownIsMissedByTheOther) {
  const TwoRanks job(std::chrono::milliseconds(500));
  fail_loopback(1, 1, /*lasting=*/true);
  const Timepoint waiting = job.a.all_reduce(job.a.rig.upload({1}));
  EXPECT_THAT(failure_of(job.b.rank->end), HasSubstr("an injected fault"));
  EXPECT_THAT(failure_of(waiting), HasSubstr("rank 1 has not answered for 0.5 s"));
}

// Rank 0 as usual, and rank 1 as a bare link that writes whatever a test says.
class BadLetters : public testing::Test {
 protected:
  static constexpr Address kAddress = {.stream = 1, .from = 1, .to = 0};
  static constexpr int32_t kEnclosed = -1;

  static std::string envelope(int64_t bytes, uint32_t label_bytes, int32_t tag) {
    return WireWriter().put(kAddress).put(bytes).put(label_bytes).put(tag).take();
  }

  // Gives what `outcome` says of rank 0 after the letters.
  template <typename Outcome>
  static std::string after(Link::Kind kind, const std::vector<std::string>& letters,
                           Outcome outcome) {
    const std::vector<int64_t> communicators = loopback_communicators(2);
    const Side side(communicators[0], std::chrono::seconds(60));
    Link link(communicators[1], std::chrono::seconds(60), nullptr, nullptr);
    for (const std::string& letter : letters) link.write(0, kind, {letter});
    const std::string failure = failure_of(outcome(side));
    link.write(0, Link::Kind::kFarewell,
               {WireWriter().put(false).put_error({ErrorCode::kCancelled, "over"}).take()});
    side.rank->leave();
    link.close(PLAIT_MPI_FAILED);
    return failure;
  }
  static std::string end_after(Link::Kind kind, const std::vector<std::string>& letters) {
    return after(kind, letters, [](const Side& side) { return side.rank->end; });
  }
};

TEST_F(BadLetters, EndTheJobAndSayWhatWasMalformed) {
  using enum Link::Kind;
  for (const std::string& letter :
       {envelope(4, 0, kEnclosed), envelope(0, 1, kEnclosed), envelope(-1, 0, 0), envelope(0, 0, 0),
        envelope(5000, 0, Link::kTags), envelope(0, 0, -9)}) {
    EXPECT_EQ(end_after(kEnvelope, {letter}), "rank 0: an envelope from another rank is malformed");
  }
  const std::string empty = envelope(0, 0, kEnclosed);
  EXPECT_THAT(end_after(kEnvelope, {empty, empty}), HasSubstr("the address of a message"));
  EXPECT_THAT(end_after(kEnvelope, {"short"}), HasSubstr("is cut short"));
  EXPECT_THAT(end_after(std::bit_cast<Link::Kind>(uint8_t{9}), {""}), HasSubstr("a letter from"));
  EXPECT_THAT(end_after(kFarewell, {"\2"}), HasSubstr("a flag from"));
  EXPECT_THAT(end_after(kFarewell, {"\1\77"}), HasSubstr("an error from"));
}

TEST_F(BadLetters, FailACollectiveWhoseTermsTheyCarry) {
  const auto with_label = [](const std::string& label) {
    return after(Link::Kind::kEnvelope, {envelope(0, label.size(), kEnclosed) + label},
                 [](const Side& side) { return side.all_reduce(side.rig.upload({})); });
  };
  EXPECT_THAT(with_label("short"), HasSubstr("is cut short"));
  EXPECT_THAT(with_label(std::string(52, '\77')), HasSubstr("the heading of a collective"));
}

}  // namespace
}  // namespace plait::drivers::mpi
