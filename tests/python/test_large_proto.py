"""A ModelProto that protobuf cannot serialize. Needs about 8 GB of memory."""

import numpy as np

import graphs
import pliant

ROWS, WIDTH = 200_000, 1024


def test_a_proto_over_2_gib(tmp_path):
    names = ["a", "b", "c"]
    nodes = [graphs.node("Gather", [name, "row"], [f"{name}_row"]) for name in names]
    outputs = [graphs.value(f"{name}_row", [WIDTH]) for name in names]
    proto = graphs.model(nodes, [graphs.value("row", [], np.int64)], outputs)
    for i, name in enumerate(names):
        table = np.repeat(np.arange(i, i + ROWS, dtype=np.float32), WIDTH).tobytes()
        proto.graph.initializer.add(name=name, data_type=1, dims=[ROWS, WIDTH], raw_data=table)
    del table

    model = pliant.compile(proto, cache=False)
    del proto
    model.save(tmp_path / "large.pliant")
    for loaded in (model, pliant.load(tmp_path / "large.pliant")):
        rows = loaded.run({"row": ROWS - 1}).values()
        assert [set(row.tolist()) for row in rows] == [{ROWS - 1}, {ROWS}, {ROWS + 1}]
    for path in tmp_path.iterdir():
        path.unlink()
