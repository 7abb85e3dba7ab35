import torch
from hypothesis import given
from hypothesis import strategies as st

from tadkit.ops.attention import attend
from tadkit.ops.packing import Batch, Packing, pyramid


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4), st.none() | st.integers(1, 40))
def test_packed_attention_equals_dense_attention_of_each_clip(lengths, radius):
    packing = Packing(strides=(1, 2), radius=1, min_length=70, divisor=2, chunk=70, context=0)
    ends = torch.tensor([0] + [packing.footprint(length, 70) for length in lengths]).cumsum(0)
    sizes = torch.tensor(lengths)
    batch = Batch(torch.zeros(ends[-1], 1), ends[:-1], sizes, 0 * sizes, 0 * sizes + 70, None, None, 70)
    generator = torch.Generator().manual_seed(0)
    query, key, value = torch.randn(3, ends[-1], 2, 4, generator=generator)
    relative = radius and torch.randn(2, 2 * radius + 1, generator=generator)
    packed = attend(torch.stack([query, key, value]), pyramid(batch, packing)[0], radius, relative)
    for start, length in zip(ends.tolist(), lengths, strict=False):
        part = slice(start, start + length)
        scores = torch.einsum("ihd,jhd->hij", query[part], key[part]) / 2
        if radius:
            distance = torch.arange(length) - torch.arange(length)[:, None]
            scores = scores + relative[:, distance.clamp(-radius, radius) + radius]
            scores = scores.masked_fill(distance.abs() > radius, -torch.inf)
        torch.testing.assert_close(packed[part], torch.einsum("hij,jhd->ihd", scores.softmax(2), value[part]))
