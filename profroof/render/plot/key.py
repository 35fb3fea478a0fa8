"""What stands under a Roofline: the shape of each level, and a row for each kernel."""

from collections.abc import Iterator
from itertools import groupby

from matplotlib.lines import Line2D

from profroof.render.plot import sheet, style
from profroof.render.plot.sheet import TEXT_WIDTH, Panel
from profroof.render.plot.style import width_of
from profroof.render.view.diagram import Diagram, Track
from profroof.render.view.palette import kernel_colour
from profroof.render.view.text import printable

_NAME_START, _GAP, _MOST_CELL_POINTS = 29, 9, 90
_NAME_WIDTHS, _AMPLE_WIDTH = range(60, 11, -4), 32
_GREY = "0.6"
PALE = 0.72


def number_colour(track: Track) -> style.Colour:
    """The lighter colours are too faint for text."""
    return style.mixed(kernel_colour(track.number), "black", 0.42)


def draw(panel: Panel, diagram: Diagram) -> None:
    if any(track.placed for track in diagram.majors):
        panel.legend(list(_shapes(diagram)))
    if diagram.majors and not diagram.is_sweep:
        _table(panel, diagram)


def _shapes(diagram: Diagram) -> Iterator[tuple[Line2D | None, str]]:
    stops = [stop for track in diagram.majors for stop in track.placed]
    fill = "none" if all(stop.is_model for stop in stops) else _GREY
    for origin, alike in groupby(diagram.levels, diagram.levels.get):
        *most, last = alike
        which = {0: "", 1: "both ", 2: "all three "}.get(len(most), "all ")
        for level in (*most, last):
            text = f"{level} ({which}{origin})" if origin and level == last else level
            yield style.marker(level, [], [], _GREY, markerfacecolor=fill), text
    if len({stop.size for stop in stops}) > 1:
        yield None, "Size shows time."
    if fill == _GREY and any(stop.modelled or stop.is_model for stop in stops):
        yield style.marker("L1", [], [], _GREY, markerfacecolor="none"), "the model, at its bound"
    if any(stop.drop for stop in stops):
        yield Line2D([], [], linestyle="none", marker="_", color=style.INK), "the rate of active lanes"
    if any(stop.spot.is_earlier for stop in stops) and not diagram.is_sweep:
        yield style.marker("L1", [], [], style.mixed(_GREY, "white", PALE)), "before"
        yield style.marker("L1", [], [], style.QUIET), "after"


def _table(panel: Panel, diagram: Diagram) -> None:
    tracks = diagram.majors
    headings = sorted(
        dict.fromkeys(heading for track in tracks for heading in track.cells), key=lambda each: "roof" in each
    )
    cells = [
        [sheet.cut(printable(track.cells.get(each, "")), _MOST_CELL_POINTS) for each in headings]
        for track in tracks
    ]
    ends, room = [], float(TEXT_WIDTH)
    for column in reversed(list(zip(headings, *cells, strict=True))):
        ends.append(room)
        room -= max(map(width_of, column)) + _GAP
    panel.below += 4

    def write_row(name: str, texts: list[str], colour: str, gid: str | None = None) -> None:
        panel.new_line()
        panel.write(_NAME_START, name, color=colour, gid=gid)
        for end, text in zip(reversed(ends), texts, strict=True):
            panel.write(end, text, ha="right", color=colour)

    run = tracks[0].stops[-1].spot.run_name
    write_row(sheet.cut(printable(run), room - _NAME_START) or "kernel", headings, style.QUIET)
    for track, name, texts in zip(tracks, _names(diagram, room - _NAME_START), cells, strict=True):
        if run != (run := track.stops[-1].spot.run_name):
            write_row(sheet.cut(printable(run), TEXT_WIDTH - _NAME_START), [""] * len(ends), style.QUIET)
        write_row(name, texts, style.INK if track.number else style.QUIET, "name")
        if track.number:
            panel.write(
                12, str(track.number), ha="right", weight="bold", color=number_colour(track), gid="key"
            )
            colour = kernel_colour(track.number)
            panel.sample([15, 25], Line2D([], [], color=colour, linewidth=5.5, solid_capstyle="butt"))


def _names(diagram: Diagram, room: float) -> list[str]:
    """At the largest width at which all fit, but no name gets very short for another's sake."""
    kept: dict[int, str] = {}
    for width in _NAME_WIDTHS:
        labels = zip(diagram.labels(width), diagram.tracks, strict=True)
        names = [label for label, track in labels if track.is_major]
        fitting = {index: name for index, name in enumerate(names) if width_of(name) <= room}
        kept = fitting if width >= _AMPLE_WIDTH else fitting | kept
        if len(kept) == len(names) and len(set(kept.values())) >= len(set(names)):
            return [kept[index] for index in range(len(names))]
    return [sheet.cut(name, room) for name in names]
