"""What measures Plait, and checks it on real models.

suites/   the suites of scripts/bench, but for scale.py; suite.py has what they share
check/    scripts/check-model, which finds the node at which a model goes wrong
zoo/      the catalogue of models, their PyTorch programs, and scripts/zoo
bundle/   scripts/bundle, which packs a check for a machine with a card

The tests use the rest too: tools.py and runners.py run Plait, reference.py runs ONNX Runtime,
models.py fetches models, and llama.py and large_graphs.py make them up. The folders without Python
hold the C++ programs that suites time.
"""
