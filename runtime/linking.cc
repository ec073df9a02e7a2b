#include "runtime/linking.h"

#include <algorithm>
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
      offered.push_back({.function = static_cast<const Function*>(function), .program = index});
    }
  }
  return links;
}

StateUse state_use_of(const std::vector<std::unique_ptr<LinkedModule>>& modules, size_t module,
                      const Function& function) {
  const schema::SignatureT& signature = function.signature();
  if (signature.changes_state) return StateUse::kChanges;
  StateUse use = signature.uses_state ? StateUse::kReads : StateUse::kNone;
  for (const uint32_t import : signature.imports) {
    const Link& link = modules[module]->links[import];
    if (!link.host) use = std::max(use, state_use_of(modules, link.program, *link.function));
  }
  return use;
}

}  // namespace plait::runtime
