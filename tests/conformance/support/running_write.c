#include "tests/conformance/support/running_write.h"

#include "lib/x86/instructions.h"
#include "pmu/counter/pmi.h"
#include "tests/conformance/support/counting.h"

/* In iterations, each of which is one branch and two instructions. */
#define BEFORE_WRITE 256
#define PERIOD       64
#define PAST_WRAP    (BEFORE_WRITE / 2)

/* An SMI adds to the events before the write, and skid can take an overflow past the end of the loop. */
#define ATTEMPTS 5

static unsigned probed_counter(const struct pmu *pmu)
{
    return nth_counter(exact_counters(pmu), 0);
}

struct running_write running_write_near_wrap(const struct pmu *pmu)
{
    uint64_t period = PERIOD + pmu->errata.minimum_period;

    return (struct running_write){EVENT_BRANCHES, BEFORE_WRITE, -period, period + PAST_WRAP};
}

struct running_write running_write_zero(enum event event)
{
    return (struct running_write){event, BEFORE_WRITE, 0, BEFORE_WRITE + PAST_WRAP};
}

void running_write_compile(const struct pmu *pmu, struct running_write write, struct script *script)
{
    unsigned counter = probed_counter(pmu);

    script->count = 0;
    script_add_start(pmu, script, counter, counter_selector(pmu, write.event) | EVTSEL_INT);
    script_add(script, (struct action){.kind = ACTION_LOOP, .value = write.before});
    script_add(script, (struct action){.kind = ACTION_WRITE,
                                       .counter = counter,
                                       .value = write.value & counter_mask(pmu, counter)});
    script_add(script, (struct action){.kind = ACTION_LOOP, .value = write.after});
}

bool running_write_overflows(const struct pmu *pmu, struct running_write write)
{
    const struct pmi_log *log = pmi_arm_held();
    uint64_t readings[SCRIPT_LIMIT];
    struct script script;

    running_write_compile(pmu, write, &script);
    script_run(pmu, &script, readings);
    x86_enable_interrupts();
    pmi_settle(pmu);
    pmi_disarm();
    return pmu->global_control ? bits_test(counter_status(pmu), probed_counter(pmu)) : log->count;
}

struct expectation running_write_sign(const struct pmu *pmu, bool overflows)
{
    if (pmu->global_control)
        return expectation_of_bits(overflows ? UINT64_MAX : 0, BIT(probed_counter(pmu)));
    return expectation_of_range(overflows, overflows ? UINT64_MAX : 0);
}

/* KVM puts the period right whenever it reprograms the counter, so no one attempt is trusted. */
static bool ever_gives(const struct pmu *pmu, struct running_write write, bool overflow)
{
    bool given = false;

    for (struct retry retry = retry_up_to(ATTEMPTS); retry_while(&retry, !given);)
        given = running_write_overflows(pmu, write) == overflow;
    return given;
}

bool running_write_delays_overflow(const struct pmu *pmu)
{
    struct running_write usual = running_write_near_wrap(pmu), longer = usual, at_once = usual;

    longer.after += BEFORE_WRITE;
    at_once.before = 1;
    return bits_test(exact_events(pmu, probed_counter(pmu)), EVENT_BRANCHES) &&
           ever_gives(pmu, usual, false) && ever_gives(pmu, longer, true) && ever_gives(pmu, at_once, true);
}

bool running_write_invents_overflow(const struct pmu *pmu, enum event event)
{
    struct running_write zero = running_write_zero(event), merely_lower = zero;

    merely_lower.value = script_initial_value(probed_counter(pmu));
    return ever_gives(pmu, zero, true) && ever_gives(pmu, merely_lower, false);
}
