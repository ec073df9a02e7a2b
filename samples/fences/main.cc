// A pipeline over two devices. All its calls are made before there is any input.
#include <array>
#include <cstdio>
#include <plait/plait.hpp>
#include <vector>

namespace {

constexpr int kBatches = 3;
constexpr int kLength = 4;

void run(const char* path, const char* first_device, const char* second_device) {
  const plait::Module module(path);
  const plait::Context first(module, {{first_device}});
  const plait::Context second(module, {{second_device}});

  // Each counts batches. A stage also waits for its own batch before, so that it signals in order.
  const plait::Semaphore filled;
  const plait::Semaphore squared;
  const plait::Semaphore summed;
  std::array<std::array<float, kLength>, kBatches> batches = {};
  std::array<float, kBatches> totals = {};
  for (int batch = 0; batch < kBatches; ++batch) {
    const auto input = plait::Tensor::wrap(batches[batch].data(), kLength, {kLength});
    const std::vector<plait::Tensor> squares =
        first.invoke_async(module.function("square"), {input},
                           {filled.at(batch + 1), squared.at(batch)}, squared.at(batch + 1));
    // A call waits for its inputs by itself. The result goes to the application's own memory.
    const auto total = plait::Tensor::wrap(&totals[batch], 1, {});
    second.invoke_async(module.function("total"), {squares[0]}, summed.at(batch),
                        summed.at(batch + 1), {{total}});
  }

  for (int batch = 0; batch < kBatches; ++batch) {
    batches[batch].fill(static_cast<float>(batch + 1));
    filled.signal(batch + 1);
  }
  for (int batch = 0; batch < kBatches; ++batch) {
    plait::Fence(summed.at(batch + 1)).wait();
    std::printf("batch %d: %g\n", batch, totals[batch]);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::fputs("usage: fences MODULE.plait DEVICE DEVICE\n", stderr);
    return 2;
  }
  run(argv[1], argv[2], argv[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fences: %s\n", error.what());
  return 2;
}
