import itertools
import random

from nnport.transforms.layout.min_cut import SINK, SOURCE, Hyperedge, source_side


def cost(hyperedges, staying):
    return sum(edge.cost for edge in hyperedges if len({member in staying for member in edge.members}) > 1)


def test_the_cut_is_the_cheapest_of_all_divisions():
    nodes = range(6)
    divisions = [{SOURCE, *chosen} for count in range(7) for chosen in itertools.combinations(nodes, count)]
    for seed in range(300):
        draw = random.Random(seed)
        hyperedges = [
            Hyperedge(set(draw.sample([*nodes, SOURCE, SINK], draw.randint(1, 4))), draw.randint(1, 9))
            for _ in range(8)
        ]
        cheapest, staying = min(cost(hyperedges, each) for each in divisions), source_side(hyperedges)
        assert (staying is None) == (cheapest == cost(hyperedges, divisions[-1])), seed
        assert staying is None or cost(hyperedges, staying) == cheapest, seed
