import re
from dataclasses import replace

import pytest
from site_corpus import SITE, SOURCE, SURVEY

from fuzzer.corpus.records import Explanation, Picture, Remark, Sample
from fuzzer.reports.site.drawings import error_map, over_time, size_map
from fuzzer.reports.site.listings import listings

SUSPECT = Remark(SITE.file, SITE.line, SITE.text, "It stores.")


def test_the_tile_size_drawn_first_is_the_one_at_whose_edge_the_errors_start():
    drawn = error_map(SURVEY.picture)
    assert (drawn.across.likeliest, drawn.down.likeliest) == (32, None)
    assert drawn.across.edges[1].marks == [(32, 192), (64, 384)]
    assert drawn.wrong.startswith("M384.0 0.0H480.0V36.0H384.0z")
    assert error_map(replace(SURVEY.picture, rows=["...xxx...."] * 4)).across.likeliest == 24


def test_scattered_errors_do_not_favour_the_smaller_tile():
    rows = ["....x.x.x.x.x.x.", "....x...x.x...xx"] * 8
    drawn = error_map(Picture("out", [16, 128], {}, [1, 8], rows, [8, 32]))
    assert (drawn.across.likeliest, drawn.down.likeliest) == (32, 8)


def test_tiles_start_afresh_in_each_batch():
    drawn = error_map(Picture("out", [2, 5, 1], {}, [1, 1], list("....x....x"), [4]))
    assert [index for index, _ in drawn.down.edges[0].marks] == [4, 5, 9]
    assert drawn.down.likeliest == 4


def test_scalar_empty_and_huge_outputs():
    assert error_map(Picture("out", [], {}, [1, 1], ["x"], [8])).wrong == "M0.0 0.0H36.0V36.0H0.0z"
    assert error_map(Picture("out", [3, 0], {}, [1, 1], [], [8])) is None
    huge = error_map(Picture("out", [2**31], {}, [1, 2**30], [".x"], [2, 2**29]))
    assert [edges.tile for edges in huge.across.edges] == [2**29]


def test_the_grids_first_axis_runs_across():
    drawn = size_map(SURVEY.grid)
    assert (drawn.across, drawn.down) == ("N", "M")
    corners = {outcome: re.findall(r"M(\d+ \d+)", path) for outcome, path in drawn.paths.items()}
    assert corners == {"fails": ["0 0", "72 0", "0 26"], "passes": ["36 0", "36 26"], "unknown": ["72 26"]}


def test_the_rate_is_of_each_interval():
    rate, coverage, _ = over_time([Sample(0, 0, 0, 0), Sample(1, 100, 5, 0), Sample(3, 900, 20, 0)])
    assert [label for _, label in rate.y_ticks] == ["0", "100", "200", "300", "400"]
    assert rate.points == "100.0,97.5 300.0,0.0"
    assert coverage.points == "0.0,130.0 100.0,97.5 300.0,0.0"


def test_the_listing_has_what_the_target_reaches_with_the_fault_first():
    found = listings(SOURCE, "double", Explanation([SUSPECT]))
    assert [(each.first_line, len(each.lines), each.marked) for each in found] == [
        (10, 5, {14: 1}),
        (3, 1, {}),
        (17, 3, {}),
    ]
    assert found[0].lines[-1].striptags() == SITE.text


def test_a_line_of_another_file_is_not_marked_in_this_one():
    found = Explanation([replace(SUSPECT, text="tl.atomic_add(y, 1)")])
    assert not any(each.marked for each in listings(SOURCE, "double", found))


@pytest.mark.parametrize("source", ["def broken(:", "\0", "(" * 500])
def test_source_that_does_not_parse_is_shown_whole(source):
    (listing,) = listings(source, "double", Explanation())
    assert listing.lines[0].striptags() == source.replace("\0", r"\x00")
