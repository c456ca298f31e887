import gpuk
import pandas as pd
import pytest

pytest.importorskip("networkx")
pytest.importorskip("matplotlib").use("agg")

EDGES = pd.DataFrame(
    [("A", "B", 3, 0.5), ("A", r"$\no$", 2, -0.5), ("C", "D", 1, 0.5), ("E", "F", 0, 0.5)],
    columns=["gene1", "gene2", "weight", "rho"],
)


def test_the_top_edges_are_drawn_with_signs_and_regulators():
    edges = EDGES[::-1].copy()
    edges.attrs["regulators"] = ["A"]
    ax = gpuk.plot(edges, top=3)
    ax.figure.canvas.draw()  # A name with dollars must stay text.
    names = {text.get_position(): text.get_text() for text in ax.texts}
    drawn = {collection.get_label(): collection for collection in ax.collections}

    def pairs(label):
        return [[names[tuple(end)] for end in line] for line in drawn[label].get_segments()]

    assert pairs("rise together") == [["A", "B"], ["C", "D"]]
    assert pairs("one rises, one falls") == [["A", r"$\no$"]]
    assert [names[tuple(place)] for place in drawn["regulator"].get_offsets()] == ["A"]


def test_without_signs_or_regulators_there_is_no_legend():
    ax = gpuk.plot(EDGES.drop(columns="rho"))
    assert (len(ax.texts), ax.get_legend()) == (7, None)


def test_no_edges_is_an_error():
    with pytest.raises(ValueError, match="at least one row"):
        gpuk.plot(EDGES[:0])
