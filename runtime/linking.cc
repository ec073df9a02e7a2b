#include "runtime/linking.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace plait::runtime {
namespace {

bool could_be_same(const std::unique_ptr<schema::TensorInfoT>& a,
                   const std::unique_ptr<schema::TensorInfoT>& b) {
  return a->element_type == b->element_type &&
         std::ranges::equal(a->shape, b->shape, [](const auto& x, const auto& y) {
           return x->extent < 0 || y->extent < 0 || x->extent == y->extent;
         });
}

// "main@2" is the second of the functions named "main". Empty if `name` is no such thing.
std::vector<Link> find_numbered(const std::vector<Link>& offered, std::string_view name) {
  const size_t mark = name.rfind('@');
  if (mark == name.npos) return {};
  int64_t left = parse_integer(name.substr(mark + 1)).value_or(0);
  for (const Link& link : offered) {
    if (link.signature().name != name.substr(0, mark) || left <= 0) continue;
    if (--left == 0) return {link};
  }
  return {};
}

// `offered` is all that the importer can see.
Link find_link(const Parts& parts, const std::vector<Link>& offered,
               const schema::SignatureT& import) {
  const auto provider_of = [&](const Link& link) {
    return link.host ? "the application"
                     : std::string(parts.programs[link.program]->module()->name());
  };
  std::vector<std::string> names;
  std::vector<Link> found;
  for (const Link& link : offered) {
    if (names.emplace_back(link.signature().name) == import.name) found.push_back(link);
  }
  if (found.empty()) found = find_numbered(offered, import.name);
  const std::string wanted = fmt::format("{} as {}", quote(import.name), format_signature(import));
  if (found.empty()) {
    fail(ErrorCode::kNotFound, "imports {}, which no host function or earlier module provides{}",
         wanted, suggestion(import.name, names));
  }
  if (found.size() > 1) {
    reject("imports {}, which both {} and {} provide", quote(import.name), provider_of(found[0]),
           provider_of(found[1]));
  }
  const schema::SignatureT& given = found[0].signature();
  if (!std::ranges::equal(import.inputs, given.inputs, could_be_same) ||
      !std::ranges::equal(import.outputs, given.outputs, could_be_same)) {
    reject("imports {}, but {} provides it as {}", wanted, provider_of(found[0]),
           format_signature(given));
  }
  return found[0];
}

class Placer {
 public:
  Placer(const Parts& parts, std::span<const std::vector<Link>> links,
         std::span<const Ref<Binding>> bindings)
      : programs_(parts.programs), links_(links), bindings_(bindings) {}

  std::vector<PlacedProgram> run() && {
    Moves none(all().descriptions().size());
    std::iota(none.begin(), none.end(), 0);
    for (size_t program = 0; program + 1 < programs_.size(); ++program) {
      positions_[{program, none}] = program;
      placed_.push_back({program, bindings_[program]});
    }
    for (size_t program = 0; program + 1 < programs_.size(); ++program) {
      placed_[program].links = links_of(program, none);
    }
    const size_t last = programs_.size() - 1;
    placed_.push_back({last, bindings_[last], links_of(last, none)});
    return std::move(placed_);
  }

 private:
  // For each of the context's devices, the one that does its work.
  using Moves = std::vector<size_t>;

  const Binding& all() const { return *bindings_.back(); }
  size_t home_of(size_t program, size_t device) const {
    return all().place_of(bindings_[program]->device(static_cast<int64_t>(device)));
  }

  size_t position_of(size_t program, const Moves& moves) {
    if (const auto found = positions_.find({program, moves}); found != positions_.end()) {
      return found->second;
    }
    std::vector<size_t> places;
    for (size_t device = 0; device < programs_[program]->devices().size(); ++device) {
      places.push_back(moves[home_of(program, device)]);
    }
    placed_.push_back(
        {program, all().select(places, *programs_[program]), links_of(program, moves)});
    return positions_[{program, moves}] = placed_.size() - 1;
  }

  std::vector<Link> links_of(size_t program, const Moves& moves) {
    std::vector<Link> links = links_[program];
    for (Link& link : links) {
      if (!link.host) link.program = position_of(link.program, moves);
    }
    for (const auto& pinned : programs_[program]->module()->program().pinned_imports) {
      Link& link = links.emplace_back(links_[program][pinned->callee]);
      if (link.host) continue;
      Moves more = moves;
      if (!programs_[link.program]->devices().empty()) {
        more[home_of(link.program, 0)] = moves[home_of(program, pinned->device)];
      }
      link.program = position_of(link.program, more);
    }
    return links;
  }

  std::span<const Ref<Program>> programs_;
  std::span<const std::vector<Link>> links_;
  std::span<const Ref<Binding>> bindings_;
  std::map<std::pair<size_t, Moves>, size_t> positions_;
  std::vector<PlacedProgram> placed_;
};

}  // namespace

std::vector<std::vector<Link>> link_imports(const Parts& parts) {
  std::vector<Link> offered;
  for (const Ref<HostFunction>& host : parts.host_functions) offered.push_back({host});
  std::vector<std::vector<Link>> links(parts.programs.size());
  for (size_t index = 0; index < links.size(); ++index) {
    const Program& program = *parts.programs[index];
    try {
      if (std::ranges::count(parts.programs, parts.programs[index]) > 1) reject("is given twice");
      for (const auto& import : program.module()->program().imports) {
        links[index].push_back(find_link(parts, offered, *import));
      }
    } catch (const Error& error) {
      throw error.at(program.module()->name());
    }
    for (const auto* function :
         std::span(program.info().functions, program.info().function_count)) {
      Link link = {.function = static_cast<const Function*>(function), .program = index};
      link.uses_state = link.signature().uses_state ||
                        std::ranges::any_of(link.signature().imports, [&](uint32_t import) {
                          return links[index][import].uses_state;
                        });
      offered.push_back(link);
    }
  }
  return links;
}

std::vector<PlacedProgram> place_programs(const Parts& parts,
                                          std::span<const std::vector<Link>> links,
                                          std::span<const Ref<Binding>> bindings) {
  return Placer(parts, links, bindings).run();
}

StateUse state_use_of(const std::vector<std::unique_ptr<LinkedModule>>& modules, size_t module,
                      const Function& function) {
  const schema::SignatureT& signature = function.signature();
  if (signature.changes_state) return StateUse::kChanges;
  StateUse use = signature.uses_state ? StateUse::kReads : StateUse::kNone;
  for (const uint32_t import : signature.imports) {
    const Link& link = modules[module]->links[import];
    if (link.uses_state) use = std::max(use, state_use_of(modules, link.program, *link.function));
  }
  return use;
}

}  // namespace plait::runtime
