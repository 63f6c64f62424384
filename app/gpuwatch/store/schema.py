"""The session file's format. Every released format must open for ever: see docs/formats.md."""

from __future__ import annotations

from gpuwatch.records import events

APPLICATION_ID = 0x47505557  # "GPUW"
FORMAT = 1

# Rare events are kept as JSON under these names, so that a new kind needs no new table.
EVENT_KINDS = {
    "asked": events.Asked,
    "placed": events.WorkerPlaced,
    "roster": events.Roster,
    "log": events.Logged,
    "sweep": events.SweepProgress,
    "visit": events.Visited,
    "background": events.BackgroundRan,
    "trace": events.Traced,
    "layers": events.LayersProfiled,
    "ended": events.SessionEnded,
}

JSON_COLUMNS = ("phases_ms", "time_split", "processes")
BOOL_COLUMNS = ("sampled", "throttled", "crowded")

TABLES = """
CREATE TABLE session (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE events (
    id INTEGER PRIMARY KEY, elapsed_s REAL NOT NULL, kind TEXT NOT NULL, json TEXT NOT NULL
);

CREATE TABLE answers (
    id INTEGER PRIMARY KEY, elapsed_s REAL NOT NULL, series INTEGER NOT NULL,
    settings_json TEXT, best_workers INTEGER,
    usl_rate REAL, usl_contention REAL, usl_coherency REAL,
    limit_kind TEXT, limit_evidence TEXT, limit_advice TEXT
);

CREATE TABLE points (
    answer INTEGER NOT NULL REFERENCES answers, workers INTEGER NOT NULL, status TEXT NOT NULL,
    steps INTEGER, seconds REAL, steps_per_s REAL,
    items_per_s REAL, items_per_s_low REAL, items_per_s_high REAL,
    mean_ms REAL, p50_ms REAL, p90_ms REAL, p99_ms REAL, max_ms REAL,
    speedup REAL, efficiency REAL, errors INTEGER, cpu_pct REAL, memory_mib REAL,
    gpu_util_pct REAL, gpu_mem_mib REAL, gpu_power_w REAL, joules_per_step REAL,
    error TEXT, visits INTEGER, starved INTEGER, sampled INTEGER,
    round_ms REAL, empty_round_ms REAL, phases_ms TEXT,
    memory_per_worker_mib REAL, gpu_mem_per_worker_mib REAL,
    peak_memory_mib REAL, peak_gpu_mem_mib REAL, throttled INTEGER, foreign_gpu_processes INTEGER,
    foreign_cores REAL, crowded INTEGER,
    background_steps_per_s REAL, background_items_per_s REAL,
    p50_without_background_ms REAL, p99_without_background_ms REAL,
    communication_pct REAL, straggler_rank INTEGER, predicted_ms REAL, time_split TEXT,
    PRIMARY KEY (answer, workers)
) WITHOUT ROWID;

CREATE TABLE seconds (
    id INTEGER PRIMARY KEY, elapsed_s REAL NOT NULL, seconds REAL NOT NULL,
    series INTEGER NOT NULL, workers INTEGER NOT NULL, gpu INTEGER
);

CREATE TABLE machine_readings (
    second INTEGER NOT NULL REFERENCES seconds, node INTEGER NOT NULL DEFAULT 0,
    cores INTEGER NOT NULL, quota_cores REAL, cpu_pct REAL, core_pct BLOB NOT NULL,
    ram_used_mib REAL, ram_total_mib REAL, gpu_driver TEXT, gpu_problem TEXT, node_name TEXT,
    PRIMARY KEY (second, node)
) WITHOUT ROWID;

CREATE TABLE cards (id INTEGER PRIMARY KEY, uuid TEXT, name TEXT);
CREATE TABLE gpu_readings (
    second INTEGER NOT NULL REFERENCES seconds, node INTEGER NOT NULL DEFAULT 0,
    gpu INTEGER NOT NULL, status TEXT NOT NULL, age_s REAL NOT NULL,
    util_pct REAL, mem_mib REAL, mem_total_mib REAL, power_w REAL, power_limit_w REAL,
    energy_j REAL, temp_c REAL, clock_mhz REAL, throttled INTEGER, clock_events INTEGER,
    max_clock_mhz REAL, mem_clock_mhz REAL,
    sm_pct REAL, occupancy_pct REAL, tensor_pct REAL, dram_pct REAL, processes TEXT,
    card INTEGER REFERENCES cards,
    PRIMARY KEY (second, node, gpu)
) WITHOUT ROWID;

CREATE TABLE worker_rows (
    second INTEGER NOT NULL REFERENCES seconds, worker INTEGER NOT NULL, state TEXT NOT NULL,
    steps INTEGER NOT NULL, items REAL NOT NULL, pace REAL,
    mean_ms REAL, p50_ms REAL, p99_ms REAL, max_ms REAL, errors INTEGER NOT NULL,
    cpu_pct REAL, memory_mib REAL, gpu INTEGER,
    running_permille INTEGER, core_permille INTEGER, gil_permille INTEGER,
    device_permille INTEGER, lock_permille INTEGER, other_permille INTEGER,
    communication_permille INTEGER, phases_ms TEXT, rank INTEGER, node TEXT, covered_s REAL,
    PRIMARY KEY (second, worker)
) WITHOUT ROWID;

CREATE TABLE step_blocks (
    second INTEGER NOT NULL REFERENCES seconds, worker INTEGER NOT NULL,
    count INTEGER NOT NULL, kept INTEGER NOT NULL, unit_ns INTEGER NOT NULL,
    durations_json TEXT NOT NULL, packed BLOB NOT NULL,
    UNIQUE (second, worker)
);
"""
