#include "compiler/passes/state_pairs.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

using Words = std::vector<std::string>;

// In lower case. "pastKey_0" has three.
Words words_of(const std::string& name) {
  Words words;
  unsigned char last = '_';
  for (const unsigned char letter : name) {
    const bool continues = std::isdigit(letter) != 0   ? std::isdigit(last) != 0
                           : std::isupper(letter) != 0 ? std::isupper(last) != 0
                                                       : std::isalpha(last) != 0;
    last = letter;
    if (std::isalnum(letter) == 0) continue;
    if (!continues) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(letter));
  }
  return words;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> list) {
  return std::ranges::count(list, word) != 0;
}

// What is left of a name without the words that say "before" or "after".
struct Stem {
  Words words;
  bool suggests_state = false;  // "input" and "output" alone do not.
};

Stem stem_of(const std::string& name) {
  Words words = words_of(name);
  // As PyTorch calls those of a recurrent layer: h0 and hn, c_0 and c_n.
  if (words.size() == 1 && is_one_of(words[0], {"hn", "cn"})) words[0].pop_back();
  if (words.size() == 2 && is_one_of(words[0], {"h", "c", "state"}) && words[1] == "n") {
    words.pop_back();
  }
  if (words.size() == 2 && is_one_of(words[0], {"h", "c"}) && words[1] == "0") words.pop_back();

  Stem stem;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const bool tells_time = is_one_of(word, {"past", "present", "prev", "previous", "next", "old",
                                             "new", "updated", "initial", "final"});
    stem.suggests_state |= tells_time || is_one_of(word, {"state", "cache", "h", "c"});
    if (word == "key" && i + 1 < words.size() && words[i + 1] == "values") {
      ++i;
    } else if (!tells_time && !is_one_of(word, {"in", "out", "input", "output"})) {
      stem.words.push_back(word);
    }
  }
  return stem;
}

class PairFinder {
 public:
  explicit PairFinder(const ir::Function& function)
      : function_(function), inputs_(function.inputs()) {}

  const std::vector<StatePair>& pairs() const { return pairs_; }

  // Names may hold colons too.
  bool add_named(const std::string& request) {
    for (const ir::ValueId input : inputs_) {
      for (size_t output = 0; output < function_.outputs.size(); ++output) {
        if (request != name_of({input, output})) continue;
        add({input, output});
        return true;
      }
    }
    return false;
  }

  // Leaves out any whose partner is in doubt.
  bool add_conventional() {
    std::vector<StatePair> found;
    for (const ir::ValueId input : inputs_) {
      const Stem before = stem_of(function_.ops[input].name);
      for (size_t output = 0; output < function_.outputs.size(); ++output) {
        const Stem after = stem_of(function_.outputs[output].name);
        if (before.words == after.words && (before.suggests_state || after.suggests_state) &&
            count_clashes(pairs_, {input, output}) == 0) {
          found.push_back({input, output});
        }
      }
    }
    const size_t named = pairs_.size();
    for (const StatePair& pair : found) {
      if (count_clashes(found, pair) == 1) add(pair);
    }
    return pairs_.size() > named;
  }

 private:
  std::string name_of(const StatePair& pair) const {
    return function_.ops[pair.input].name + ":" + function_.outputs[pair.output].name;
  }

  static int64_t count_clashes(std::span<const StatePair> pairs, const StatePair& pair) {
    return std::ranges::count_if(pairs, [&](const StatePair& other) {
      return other.input == pair.input || other.output == pair.output;
    });
  }

  void add(const StatePair& pair) {
    const ir::TensorType& before = function_.ops[pair.input].type;
    const ir::TensorType& after = function_.ops[function_.outputs[pair.output].value].type;
    const auto could_be_equal = [](const ir::Expr& a, const ir::Expr& b) {
      return !a.as_integer() || !ir::is_false(equal(a, b));
    };
    if (before.element != after.element ||
        !std::ranges::equal(before.shape, after.shape, could_be_equal)) {
      reject("--state={}: the output is {}, which cannot be the input {} of the next call",
             printable(name_of(pair)), ir::to_string(after), ir::to_string(before));
    }
    if (count_clashes(pairs_, pair) != 0) {
      reject("--state={}: the input or the output is in another pair", printable(name_of(pair)));
    }
    pairs_.push_back(pair);
  }

  const ir::Function& function_;
  const std::vector<ir::ValueId> inputs_;
  std::vector<StatePair> pairs_;
};

}  // namespace

std::vector<StatePair> find_state_pairs(const ir::Function& function,
                                        std::span<const std::string> requests,
                                        std::vector<bool>& met) {
  PairFinder finder(function);
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!requests[i].empty() && finder.add_named(requests[i])) met[i] = true;
  }
  const bool is_open = std::ranges::count(requests, std::string()) != 0;
  if (is_open && finder.add_conventional()) {
    for (size_t i = 0; i < requests.size(); ++i) met[i] = met[i] || requests[i].empty();
  }
  return finder.pairs();
}

}  // namespace plait::compiler
