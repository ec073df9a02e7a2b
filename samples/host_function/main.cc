// Supplies a function that a module imports: a look-up in a table that the application keeps.
#include <cstdio>
#include <map>
#include <plait/plait.hpp>
#include <string>
#include <vector>

namespace {

void run(const char* path) {
  const std::map<int64_t, float> price_list = {{101, 2.5F}, {205, 10.0F}};
  const auto look_up = [&](const plait::HostCall& call) {
    const plait_tensor_view& input = *call.inputs[0];
    const auto* items = static_cast<const int64_t*>(input.data);
    auto* prices = call.result<float>(0, input.shape);
    for (int64_t i = 0; i < input.shape[0]; ++i) {
      const auto found = price_list.find(items[i]);
      if (found == price_list.end()) {
        throw plait::Exception(PLAIT_NOT_FOUND, "no item " + std::to_string(items[i]));
      }
      prices[i] = found->second;
    }
  };

  const plait::Module module(path);
  plait::ContextOptions options;
  options.host_functions = {{"prices", "(?xi64) -> (?xf32)", look_up}};
  const plait::Context context(module, options);

  const plait::Tensor counts(std::vector<float>{4, 1});
  for (const int64_t second_item : {205, 999}) {
    const plait::Tensor items(std::vector<int64_t>{101, second_item});
    try {
      const std::vector<plait::Tensor> results = context.invoke(module.function(), {items, counts});
      std::printf("bill: %g\n", results[0].to_vector<float>()[0]);
    } catch (const plait::Exception& error) {
      std::printf("refused: %s\n", error.what());
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: host_function MODULE.plait\n", stderr);
    return 2;
  }
  run(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "host_function: %s\n", error.what());
  return 2;
}
