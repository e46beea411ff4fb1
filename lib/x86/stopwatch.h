/*
 * Counts whole seconds across a live migration, which may stop the machine, move the TSC and change its
 * rate. It follows the real-time clock, and the TSC where that does not tick. A pause counts as one second.
 *
 * It also notes pauses. Where the TSC runs on through one, it leaves a gap between two polls. Where the TSC
 * stands still, as under QEMU, the clock gets ahead of it.
 */
#pragma once

#include "lib/base/bits.h"

struct stopwatch {
    unsigned seconds;
    uint64_t tsc_hz, tsc_at_tick;
    int clock_second; /* as last read, or negative */
    bool clock_ticks;

    unsigned pauses, first_pause_seconds;
    uint64_t longest_pause_ms; /* at least; the clock tells only the seconds within a minute */

    uint64_t polled_at, clock_read_at; /* TSC values */
    uint64_t before_tick;              /* the TSC when the clock last showed the previous second */
    uint64_t steady_second; /* the least that the last second lasted; 0 unless near the TSC's rate */
    bool paused;            /* since the clock's last tick */
};

/* The TSC's rate as measured, or a likely one if `measured` is 0. */
uint64_t stopwatch_tsc_hz(uint64_t measured);

struct stopwatch stopwatch_start(uint64_t tsc_hz);

/* The seconds so far, of which the first may be a part. Ask several times a second. */
unsigned stopwatch_poll(struct stopwatch *watch);
