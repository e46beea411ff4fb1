#include "lib/x86/stopwatch.h"

#include "lib/x86/instructions.h"

#define CLOCK_INDEX    0x70
#define CLOCK_DATA     0x71
#define CLOCK_SECONDS  0x00
#define CLOCK_STATUS   0x0a
#define CLOCK_UPDATING 0x80
#define CLOCK_FORMAT   0x0b
#define CLOCK_BINARY   0x04

#define LIKELY_TSC_HZ 3000000000

/* Seconds without a tick of the RTC after which time is kept by the TSC instead. */
#define CLOCK_TIMEOUT 4

/* A host's scheduler seldom keeps a vCPU waiting this long. */
#define LEAST_GAP_MS 500
/* More than NTP slews a clock in a second. */
#define LEAST_STANDSTILL_MS 5
/* The TSC's rate is known to within one part in this many. */
#define RATE_ERROR 50

static uint8_t clock_register(uint8_t index)
{
    x86_out8(CLOCK_INDEX, index);
    return x86_in8(CLOCK_DATA);
}

/* An absent clock reads as always updating. */
static int read_second(void)
{
    bool binary = clock_register(CLOCK_FORMAT) & CLOCK_BINARY;

    if (clock_register(CLOCK_STATUS) & CLOCK_UPDATING)
        return -1;

    uint8_t second = clock_register(CLOCK_SECONDS);
    return binary ? second : second / 16 * 10 + second % 16;
}

uint64_t stopwatch_tsc_hz(uint64_t measured)
{
    return measured ? measured : LIKELY_TSC_HZ;
}

struct stopwatch stopwatch_start(uint64_t tsc_hz)
{
    uint64_t now = x86_rdtsc();

    return (struct stopwatch){.tsc_hz = stopwatch_tsc_hz(tsc_hz),
                              .tsc_at_tick = now,
                              .clock_second = read_second(),
                              .clock_ticks = true,
                              .polled_at = now,
                              .clock_read_at = now,
                              .before_tick = now};
}

static uint64_t milliseconds(const struct stopwatch *watch, uint64_t ticks)
{
    return ticks / max_u64(watch->tsc_hz / 1000, 1);
}

/* Both the TSC and the RTC may show one pause, so at most one is counted between two ticks of the RTC. */
static void note_pause(struct stopwatch *watch, uint64_t length_ms)
{
    if (!watch->pauses)
        watch->first_pause_seconds = watch->seconds;
    watch->pauses += !watch->paused;
    watch->paused = true;
    watch->longest_pause_ms = max_u64(watch->longest_pause_ms, length_ms);
}

/* The clock has moved on by some seconds, at a moment between its last reading and now. */
static void compare_with_clock(struct stopwatch *watch, unsigned seconds, uint64_t now)
{
    uint64_t least = watch->clock_read_at - watch->tsc_at_tick, most = now - watch->before_tick;
    uint64_t error = watch->tsc_hz / RATE_ERROR;
    uint64_t due = watch->steady_second ? seconds * watch->steady_second : (seconds - 1) * watch->tsc_hz;
    uint64_t missing_ms = due > most ? milliseconds(watch, due - most) : 0;

    if (seconds > 1 || missing_ms >= LEAST_STANDSTILL_MS)
        note_pause(watch, max_u64(missing_ms, (seconds - 1) * UINT64_C(1000)));
    watch->steady_second = !watch->paused && least - (watch->tsc_hz - error) <= 2 * error ? least : 0;
    watch->before_tick = watch->clock_read_at;
}

unsigned stopwatch_poll(struct stopwatch *watch)
{
    uint64_t before = x86_rdtsc();
    int second = read_second();
    uint64_t now = x86_rdtsc(), gap_ms = milliseconds(watch, now - watch->polled_at);
    bool ticked = second >= 0 && watch->clock_second >= 0 && second != watch->clock_second;

    if (gap_ms >= LEAST_GAP_MS)
        note_pause(watch, now > watch->polled_at ? gap_ms : 0);
    watch->polled_at = now;
    if (ticked)
        compare_with_clock(watch, (unsigned)(second - watch->clock_second + 60) % 60, now);
    if (second >= 0) {
        watch->clock_second = second;
        watch->clock_read_at = before;
    }
    if (ticked || now - watch->tsc_at_tick >= (watch->clock_ticks ? CLOCK_TIMEOUT : 1) * watch->tsc_hz) {
        watch->seconds++;
        watch->tsc_at_tick = now;
        watch->clock_ticks = ticked;
        watch->paused = false;
    }
    return watch->seconds;
}
