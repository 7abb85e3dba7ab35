"""What the kernels for (slots, channels) tensors share. A program takes a tile of whole rows, and computes in float32.

A parameter's gradient is a sum over all rows. Each program writes its tile's share, and PyTorch adds the shares up:
unlike atomic additions, that gives the same bits every time.
"""

# mypy: disable-error-code="no-untyped-def"
import triton
import triton.language as tl

_TILE_ELEMENTS = 8192


def tiling(rows: int, width: int) -> tuple[int, dict[str, int]]:
    """The number of tiles, and the options of a launch."""
    columns = triton.next_power_of_2(width)
    height = max(_TILE_ELEMENTS // columns, 1)
    return triton.cdiv(rows, height), {"WIDTH": width, "ROWS": height, "COLUMNS": columns, "num_warps": 16}


@triton.jit
def tile(number, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """(ROWS, 1) rows and (1, COLUMNS) columns."""
    return number * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]


@triton.jit
def load(pointer, rows, columns, count, WIDTH: tl.constexpr):
    """From a (count, WIDTH) tensor, with 0 outside it."""
    inside = (rows >= 0) & (rows < count) & (columns < WIDTH)
    return tl.load(pointer + rows * WIDTH + columns, mask=inside, other=0.0).to(tl.float32)


@triton.jit
def store(pointer, rows, columns, count, WIDTH: tl.constexpr, values):
    tl.store(pointer + rows * WIDTH + columns, values, mask=(rows < count) & (columns < WIDTH))


@triton.jit
def load_vector(pointer, index, length):
    """A value for each row or each column, with 0 outside the vector."""
    return tl.load(pointer + index, mask=(index >= 0) & (index < length), other=0.0).to(tl.float32)


@triton.jit
def store_share(pointer, index, length, values):
    """Store the sum of the tile's rows."""
    tl.store(pointer + index, tl.sum(values, axis=0, keep_dims=True), mask=index < length)
