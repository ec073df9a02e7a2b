"""Small networks for graphs, points and tables, with random weights."""

from typing import Any

import torch

from benchmarks.zoo.program import Program, enliven


def graph_attention() -> Program:
    """Messages along a list of edges, weighted by a softmax at each node."""
    layers = torch.nn.ModuleList([torch.nn.Linear(16, 16), torch.nn.Linear(32, 1)])
    project, score = enliven(layers)

    def call(features: Any, edges: Any) -> Any:
        source, target = edges[0], edges[1]
        for _ in range(2):
            states = project(features)
            weights = score(torch.cat([states[source], states[target]], 1)).tanh().exp()
            totals = torch.zeros_like(states[:, :1]).index_add(0, target, weights)
            messages = states[source] * weights / totals[target]
            features = torch.nn.functional.elu(states.index_add(0, target, messages))
        return features

    inputs = {"features": torch.randn(10, 16), "edges": torch.randint(10, (2, 30))}
    dynamic = {"features": {0: "nodes"}, "edges": {1: "links"}}
    return Program(layers, call, inputs, ["embeddings"], dynamic)


def edge_convolution() -> Program:
    """A cloud of points, each convolved with its nearest neighbours."""
    layers = torch.nn.ModuleList([torch.nn.Linear(6, 16), torch.nn.Linear(32, 32)])

    def call(points: Any) -> Any:
        for layer in layers:
            nearest = torch.cdist(points, points).topk(4, largest=False).indices
            around = points[torch.arange(points.shape[0])[:, None, None], nearest]
            centres = points[:, :, None].expand_as(around)
            points = layer(torch.cat([around - centres, centres], -1)).relu().amax(2)
        return points.amax(1)

    inputs = {"cloud": torch.randn(2, 20, 3)}
    dynamic = {"cloud": {0: "batch", 1: "points"}}
    return Program(enliven(layers), call, inputs, ["embedding"], dynamic, opset=17)


def recommender() -> Program:
    """Bags of embeddings, and their products with each other."""
    bags = [torch.nn.EmbeddingBag(1000, 8, mode=mode) for mode in ("sum", "mean", "max")]
    bottom, top = torch.nn.Linear(13, 8), torch.nn.Linear(6, 1)
    rows, columns = torch.triu_indices(4, 4, 1)

    def call(dense: Any, ids: Any, offsets: Any) -> Any:
        vectors = torch.stack([bottom(dense).relu(), *(bag(ids, offsets) for bag in bags)], 1)
        return top((vectors @ vectors.transpose(1, 2))[:, rows, columns]).sigmoid()

    inputs = {
        "dense": torch.randn(3, 13),
        "input_ids": torch.arange(9),
        "offsets": torch.tensor([0, 2, 5]),
    }
    dynamic = {"dense": {0: "batch"}, "input_ids": {0: "items"}, "offsets": {0: "batch"}}
    layers = enliven(torch.nn.ModuleList([*bags, bottom, top]))
    return Program(layers, call, inputs, ["click"], dynamic)


def forecaster() -> Program:
    """Patches of a time series, through PyTorch's own transformer."""
    block = torch.nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
    layers = [torch.nn.Linear(8, 16), torch.nn.TransformerEncoder(block, 2), torch.nn.Linear(16, 6)]
    network = enliven(torch.nn.ModuleList(layers))

    def call(series: Any) -> Any:
        spread, mean = torch.std_mean(series, 1, keepdim=True)
        patches = ((series - mean) / spread).unfold(1, 8, 4)
        return layers[2](layers[1](layers[0](patches))[:, -1]).cumsum(1) * spread + mean

    dynamic = {"series": {0: "batch", 1: "steps"}}
    return Program(network, call, {"series": torch.randn(2, 40)}, ["forecast"], dynamic)
