import asyncio
import os
import re
import select

from gpuwatch.engine.output import OutputTap


def takes(*chunks):
    """What each take gives after a chunk has been printed. The last is at the host's end."""

    async def run():
        source, sink = os.pipe()
        os.set_blocking(sink, False)
        tap, taken = OutputTap(source), []
        for at, chunk in enumerate(chunks, 1):
            while chunk:
                chunk = chunk[os.write(sink, chunk) :]
                while select.select([source], [], [], 0)[0]:
                    await asyncio.sleep(0.001)
            taken.append(tap.take_lines(last=at == len(chunks)))
        tap.close()
        os.close(sink)
        return taken

    return asyncio.run(run())


def test_lines_come_whole_though_written_in_parts():
    assert takes(b"one\r\n\ncaf\xc3", b"\xa9\n\xff\nlast words") == [
        ["one", ""],
        ["café", "\ufffd", "last words"],
    ]


def test_a_progress_bar_shows_its_latest_state_once():
    assert takes(b"\r1%\r2%", b"\r50%", b"\ndone\n") == [[], ["50%"], ["done"]]


def test_a_line_without_end_is_cut():
    assert takes(b"x" * 500_000) == [["x" * 1000 + "..."]]


def test_a_flood_gives_its_latest_lines_and_an_exact_count_of_the_rest():
    flood = b"".join(b"%d\n" % number for number in range(100_000))
    first, second = takes(flood, flood)
    assert first == ["[99,000 lines left out]", *map(str, range(99_000, 100_000))]
    assert second == ["[99,950 lines left out]", *map(str, range(99_950, 100_000))]


def test_a_flood_of_long_lines_shows_no_fragment():
    ((note, *lines),) = takes((b"<" + b"x" * 700 + b">\n") * 400)
    assert set(lines) == {"<" + "x" * 700 + ">"}
    assert int(re.sub(r"\D", "", note)) + len(lines) == 400
