/*
 * The firmware wakes a CPU with INIT, which would throw a hypervisor off it. So another CPU is virtualised
 * only for the length of each procedure that MP Services runs there; its virtual PMU lasts for the whole run.
 */
#include "model/boot/processors.h"

#include "model/boot/firmware.h"
#include "model/boot/mp_services.h"
#include "model/hv/host.h"
#include "model/hv/topology.h"
#include "model/memory/coherence.h"

#include <stdatomic.h>

struct job {
    procedure_function procedure;
    void *argument;
};

/* A call that is refused because its CPUs are busy must not overwrite their job, so two slots alternate. */
struct job_pair {
    struct job jobs[2];
    unsigned spare;
};

static struct mp_services *services, original;
static UINTN count = 1;
static struct job_pair *jobs_for_one, job_for_all;

static struct cpu *this_cpu(void)
{
    UINTN number = 0;

    if (services)
        services->who_am_i(services, &number);
    return topology_cpu(number);
}

static void announce_waking(struct cpu *cpu)
{
    call_hook(cpu_woken, cpu);
}

static void EFIAPI run_virtualised(void *context)
{
    struct job job = *(struct job *)context;

    coherence_stop_watching();
    host_enter(this_cpu());
    host_call(announce_waking);
    job.procedure(job.argument);
    host_call(state_record_end);
    host_leave();
}

static struct job *offer(struct job_pair *pair, procedure_function procedure, void *argument)
{
    pair->jobs[pair->spare] = (struct job){procedure, argument};
    return &pair->jobs[pair->spare];
}

static EFI_STATUS settle(struct job_pair *pair, EFI_STATUS status)
{
    pair->spare ^= !EFI_ERROR(status);
    return status;
}

static EFI_STATUS EFIAPI start_all(struct mp_services *self, procedure_function procedure, BOOLEAN one_by_one,
                                   EFI_EVENT done, UINTN timeout, void *argument, UINTN **failed)
{
    if (!procedure)
        return EFI_INVALID_PARAMETER;
    return settle(&job_for_all, original.start_all(self, run_virtualised, one_by_one, done, timeout,
                                                   offer(&job_for_all, procedure, argument), failed));
}

static EFI_STATUS EFIAPI start_one(struct mp_services *self, procedure_function procedure, UINTN number,
                                   EFI_EVENT done, UINTN timeout, void *argument, BOOLEAN *finished)
{
    if (!procedure || number >= count)
        return original.start_one(self, procedure, number, done, timeout, argument, finished);

    struct job_pair *pair = &jobs_for_one[number];

    return settle(pair, original.start_one(self, run_virtualised, number, done, timeout,
                                           offer(pair, procedure, argument), finished));
}

struct cpu *processors_start(void)
{
    UINTN enabled;

    if (EFI_ERROR(boot_services->LocateProtocol(&MP_SERVICES_GUID, NULL, (void **)&services))) {
        services = NULL;
    } else {
        services->count(services, &count, &enabled);
        jobs_for_one = firmware_reserve(EfiReservedMemoryType, count * sizeof(*jobs_for_one));
        original = *services;
        services->start_all = start_all;
        services->start_one = start_one;
    }

    uint8_t *hosts = firmware_reserve(EfiReservedMemoryType, count * host_size());

    topology_set_cpus(hosts, count);
    for (unsigned number = 0; number < count; number++)
        host_create(hosts + number * host_size(), number);
    return this_cpu();
}
