import random

from hplp_solver.normal_form.masks import SHORT_BITS, disjoint_union, pack, unpack


def test_packed_masks_are_joined_only_where_they_share_nothing():
    rng, joined = random.Random(0), 0
    for _ in range(500):
        starts = [rng.choice([0, SHORT_BITS - 8]) + rng.randrange(40) for _ in range(3)]
        a, b, c = masks = [rng.choice([0, 1, 3, 5, 255, 0x55555]) << start for start in starts]
        if (found := disjoint_union(map(pack, masks))) is not None:
            assert unpack(found) == a | b | c == a + b + c and found == pack(a | b | c)
            joined += 1
    assert joined > 100
