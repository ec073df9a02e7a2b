// How the pass `shard` brings a box of a value that is in pieces to the device that reads it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/passes/index_range.h"
#include "compiler/passes/sharding/distribution.h"

namespace plait::compiler {

// A new value, which holds a box of an old one.
struct Holding {
  ir::ValueId value = 0;
  Box box;
};

// Where a value lies: a piece on each device of a grid.
struct Spread {
  Distribution grid;
  std::vector<Holding> pieces;
  // Whether it has been split as its readers want, so that it must not go back and forth.
  bool is_dealt_out = false;
};

// Keeps the pieces of the function's old values, and adds the ops that move their elements.
class Exchanges {
 public:
  using Device = std::optional<int>;
  // Leads a new op's loads of old values to what its device can have of them.
  using Localise = std::function<ir::Op(ir::Op)>;

  // Both of the first two must outlive it.
  Exchanges(ir::Function& function, std::span<const std::optional<Distribution>> distributions,
            Localise localise)
      : function_(function),
        distributions_(distributions),
        localise_(std::move(localise)),
        pieces_(function.ops.size()),
        promised_(function.ops.size()) {}

  // Adds an op, unless there already is one that does the same.
  ir::ValueId add(ir::Op made);
  // Puts an old op next in the order.
  void keep(ir::ValueId value) { order_.push_back(value); }
  // Once, at the end: fills in what assemble() has promised, and leaves the function with the ops
  // that were added and kept.
  void finish();

  // Of an old value, by their numbers in its grid. There are none if it was not split.
  const std::vector<Holding>& pieces(ir::ValueId value) const { return pieces_[value]; }
  void add_piece(ir::ValueId value, Holding piece) { pieces_[value].push_back(std::move(piece)); }
  // Whether a reduced axis of a distributed value is cut, so that its pieces must be combined.
  bool is_partial(ir::ValueId value) const;

  // A load, at indices of the old value.
  ir::Expr read(const Holding& holding, std::vector<ir::Expr> indices) const;
  // No more than `box` of it, if that saves sending or storing the rest.
  Holding cut_out(const Holding& from, const Box& box, const Device& device);
  // Exactly `box` of a value that is in pieces. The op may have no body until finish(), when it is
  // known what all the devices want, and so whether a collective serves them.
  Holding assemble(ir::ValueId source, const Box& box, const Device& device);

 private:
  const ir::Op& op(ir::ValueId value) const { return function_.ops[value]; }
  const Distribution& distribution(ir::ValueId value) const {
    return distributions_[value].value();
  }
  // An op that holds `box` of an old value. If that is partial, `element` is the reduced total.
  ir::Op completed(ir::ValueId source, const Box& box, const Device& device, ir::Expr element,
                   bool is_total);
  void serve(ir::ValueId source);
  // At each point of `box`, from the pieces whose first `level` coordinates are those given.
  ir::Expr element(ir::ValueId source, const Spread& spread, const Box& box, const Device& device,
                   std::vector<int> coordinates, size_t level);

  ir::Function& function_;
  const std::span<const std::optional<Distribution>> distributions_;
  const Localise localise_;
  std::vector<std::vector<Holding>> pieces_;
  // For each old value, what assemble() has promised.
  std::vector<std::map<Device, std::vector<Holding>>> promised_;
  // For a promised op, a piece that has turned out to be just that.
  std::unordered_map<ir::ValueId, ir::ValueId> stand_ins_;
  std::unordered_map<std::string, ir::ValueId> added_;
  std::vector<ir::ValueId> order_;
};

}  // namespace plait::compiler
