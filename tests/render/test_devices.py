"""The page of devices, from readings with known values."""

import re
from dataclasses import replace

import pytest

from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport, MachineReading
from gpuwatch.records.snapshot import DeviceMoment
from gpuwatch.render.devices import devices_page
from gpuwatch.render.gauges import by_cell
from gpuwatch.render.lines import plain, to_ascii, width_of

H100 = GpuReading(
    0, "GPU-a", "NVIDIA H100 80GB HBM3", util_pct=97, mem_mib=30720, mem_total_mib=81920,
    power_w=412.4, power_limit_w=700, temp_c=61, clock_mhz=1755, max_clock_mhz=1980,
    mem_clock_mhz=2619, throttled=False, clock_events=0, sm_pct=81, tensor_pct=44, dram_pct=12,
    occupancy_pct=30, processes=(GpuProcess(4321, "python", 2048, 55, True),),
)  # fmt: skip
TAB_AT_120X40 = (120, 34)


def machine(cores=2):
    return MachineReading(cores, 1.5, 50.0 * cores, (0, 100) * (cores // 2), 3072, 16384)


def cards(count, gpu=H100):
    return GpuReport(tuple(replace(gpu, index=index) for index in range(count)))


def page(reports, size=TAB_AT_120X40, cores=2):
    history = [DeviceMoment(second, machine(cores), each) for second, each in enumerate(reports)]
    return devices_page(reports[-1], machine(cores), history, *size)


def text(*arguments, **options):
    return "\n".join(re.sub(" +", " ", plain(line)) for line in page(*arguments, **options))


@pytest.mark.parametrize("cores", [2, 16, 64, 256])
@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_up_to_eight_cards_fit_whole_at_120x40(count, cores):
    shown = text([cards(count)] * 3, cores=cores)
    assert shown.count("\n") + 1 == TAB_AT_120X40[1]
    for figure in (
        "busy 97%", "SM 81%", "tensor 44%", "DRAM 12%", "memory 30.0/80 GiB", "power 412/700 W",
        "temp 61°C", "clock 1755/1980 MHz", "4321 python ● ours 2.00 GiB",
    ):  # fmt: skip
        assert shown.count(figure) == count, figure
    for figure in (f"CPU {cores / 2}/{cores} cores", "RAM 3.0/16 GiB", "quota 1.5 cores"):
        assert figure in shown


@pytest.mark.parametrize("size", [(30, 5), (70, 16), (80, 19), (200, 54), (120, None)])
@pytest.mark.parametrize("count", [0, 1, 5, 16])
def test_every_line_has_the_pages_width_and_an_ascii_form(size, count):
    for line in page([cards(count)] * 2, size, cores=96):
        assert width_of(line) == size[0]
        assert "?" not in to_ascii(plain(line))


def test_a_small_screen_gets_a_row_for_each_card():
    shown = text([cards(8)], (80, 19))
    assert len(re.findall(r"│ \d 97% \S+ 81% 44% 30.0/80 GiB 412/700 W 61°C ok", shown)) == 8


@pytest.mark.parametrize("cores", [2, 12, 256])
def test_every_core_shows(cores):
    cpu = "\n".join(plain(line)[60:] for line in page([cards(8)], cores=cores)[24:])
    assert len(re.findall(r"c\d+ +100%|▁▇", cpu)) == cores // 2


def test_one_card_gets_a_chart_of_each_reading():
    shown = text([cards(1)] * 5)
    for caption in ("▲ tensor %", "memory GiB", "power W", "temp °C", "clock MHz"):
        assert caption in shown


@pytest.mark.parametrize("count", [2, 4, 8])
def test_a_figure_with_no_chart_has_a_strip(count):
    assert len(re.findall("temp 61°C ·+▅", text([cards(count)] * 5))) == count


def test_throttling_is_named_while_it_lasts_and_for_a_minute_after():
    hot = cards(1, replace(H100, throttled=True, clock_events=0x24 | 0x1))
    assert "throttled: power cap, heat" in text([hot])
    after = [hot] * 3 + [cards(1)] * 10
    assert "throttled:" not in text(after)
    assert re.search("throttled 3 s: power cap, heat ·+■+▪+ ", text(after))
    assert "was power cap" in text(after, (50, 20))


@pytest.mark.parametrize(("status", "remedy"), [("stale", "nvidia-smi"), ("lost", "dmesg")])
def test_a_silent_card_shows_its_age_and_no_old_figure(status, remedy):
    silent = cards(1, GpuReading(0, "GPU-a", "H100", status, 7.2))
    shown = text([cards(1), silent])
    for wanted in (f"{status} 7 s", remedy, "busy n/a", "SM n/a", "power n/a", "no list of"):
        assert wanted in shown
    assert not re.search("97%|412|4321", shown)


def test_what_is_unknown_is_never_zero():
    unknown = cards(1, GpuReading(0, processes=(GpuProcess(7),)))
    for size in (TAB_AT_120X40, (50, 10)):
        gpu_part = text([unknown], size).partition("CPU")[0]
        assert "n/a" in gpu_part
        assert not re.search(r"\b0(%|\.0| W|°)", gpu_part)
    assert "7 n/a n/a n/a n/a" in text([unknown])


def test_with_no_card_it_says_why_and_the_cpu_takes_the_room():
    shown = text([GpuReport(problem="The NVIDIA driver is not loaded. Reboot.")] * 3)
    assert "The NVIDIA driver is not loaded. Reboot." in shown
    assert "RAM GiB" in shown


def test_names_stay_text():
    nasty = replace(H100, name="[/x]\x1b[2J" + "長" * 90, processes=(GpuProcess(1, "[b]\n\x07"),))
    lines = page([cards(2, replace(nasty, throttled=True, clock_events=4))])
    assert {width_of(line) for line in lines} == {120}
    assert "".join(map(plain, lines)).isprintable()
    assert re.search(r"\[/x\].*throttled: power cap", plain(lines[0]))


def test_a_strip_keeps_peaks_and_gaps_but_not_the_holes_of_a_late_reading():
    past = ((-59.0, 5.0), (-31.0, 1.0), (-30.0, 9.0), (-2.4, 2.0), (0.0, 3.0))
    assert by_cell(past, 4) == [5, 9, None, 3]
    assert by_cell(past, 60)[-4:] == [None, 2, 3, 3]


def test_lines_that_share_a_chart_end_in_the_shapes_of_its_key():
    _, chart = text([cards(1)] * 3).partition("Processes")[0].split("● busy ◆ SM ▲ tensor")
    assert re.findall("[●◆▲]", chart) == ["●", "◆", "▲"]
