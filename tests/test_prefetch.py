import io

import pytest

from tadkit.prefetch import open_ahead, read_ahead


@pytest.mark.parametrize("workers", [0, 1, 3, 20])
def test_results_keep_their_order_and_few_are_drawn_early(workers):
    items = iter(range(10))
    squares = read_ahead(lambda n: n * n, items, workers)
    assert next(squares) == 0 and len(list(items)) == max(9 - workers, 0)
    assert list(read_ahead(lambda n: n * n, range(10), workers)) == [n * n for n in range(10)]
    with pytest.raises(ZeroDivisionError):
        list(read_ahead(lambda n: 1 / n, [2, 1, 0], workers))


def test_each_is_opened_a_turn_early_and_all_are_closed_when_the_reader_stops():
    opened = []

    def open_text(text):
        opened.append(io.StringIO(text))
        return opened[-1]

    streams = open_ahead(open_text, "abcd")
    assert next(streams).read() + next(streams).read() == "ab"
    assert [stream.closed for stream in opened] == [True, False, False]
    streams.close()
    assert [stream.closed for stream in opened] == [True, True, True]
