#include "lib/runner/attempt.h"

#include "lib/x86/cpu.h"
#include "lib/x86/label.h"

/* Far beyond what any check needs, even under an emulator. */
#define SECONDS_PER_EFFORT 120

struct task {
    struct cpu_job job;
    const struct subject *subject;
    const struct pmu *pmu;
    void (*body)(const struct pmu *pmu);
};

static void run_task(void *argument)
{
    const struct task *task = argument;

    if (!task->job.inherits_registers)
        task->subject->prepare(task->pmu);
    if (task->job.role == CPU_MAIN)
        case_begin_accesses();
    task->body(task->pmu);
}

static void stop_task_pmu(void *argument)
{
    const struct task *task = argument;

    task->subject->stop_pmu(task->pmu);
}

/* Static, because only the image is mapped while a job runs. */
static struct cpu_job *make_job(enum cpu_role role, const struct subject *subject, unsigned cpu,
                                void (*body)(const struct pmu *pmu))
{
    static struct task tasks[CPU_ROLES];
    struct task *task = &tasks[role];

    *task = (struct task){
        .job = {.role = role, .run = run_task, .stop_pmu = stop_task_pmu, .argument = task},
        .subject = subject,
        .pmu = subject->pmu_of(cpu),
        .body = body,
    };
    return &task->job;
}

static void explain_exception(const struct cpu_stop *stop, const char *where)
{
    const struct interrupt_frame *frame = &stop->frame;

    result_error("%s (vector %d, error code %#lx) at %s%s", fault_name(stop->vector), stop->vector,
                 frame->error_code, label_of(frame->rip).text, where);
    result_note("registers",
                "rip=%#lx cs=%#lx rflags=%#lx rsp=%#lx rbp=%#lx cr2=%#lx rax=%#lx rbx=%#lx rcx=%#lx rdx=%#lx",
                frame->rip, frame->cs, frame->rflags, frame->rsp, frame->rbp, stop->value, frame->rax,
                frame->rbx, frame->rcx, frame->rdx);
    result_note("more-registers",
                "rsi=%#lx rdi=%#lx r8=%#lx r9=%#lx r10=%#lx r11=%#lx r12=%#lx r13=%#lx r14=%#lx r15=%#lx",
                frame->rsi, frame->rdi, frame->r8, frame->r9, frame->r10, frame->r11, frame->r12, frame->r13,
                frame->r14, frame->r15);
}

static void explain_stop(const struct cpu_job *job)
{
    const struct cpu_stop *stop = &job->stop;
    const char *where = job->role == CPU_PEER ? " on the second CPU" : "";

    case_choose((struct case_span){.end = job->trace_end, .on_peer = job->role == CPU_PEER});
    switch (stop->cause) {
    case STOP_NONE:
    case STOP_REQUESTED:
        break;
    case STOP_READ_FAULT:
        expect_vector(REQUIRED, NO_FAULT, stop->vector, "reading MSR %#x%s", stop->msr, where);
        break;
    case STOP_WRITE_FAULT:
        expect_vector(REQUIRED, NO_FAULT, stop->vector, "writing %#lx to MSR %#x%s", stop->value, stop->msr,
                      where);
        break;
    case STOP_EXCEPTION:
        explain_exception(stop, where);
        break;
    case STOP_STORM:
        result_set_impact("A guest that samples would lock up.");
        expect_count(REQUIRED, 0, INTERRUPT_BUDGET, INTERRUPT_BUDGET + 1,
                     "interrupts on vector %d kept coming%s until the PMU was stopped", stop->vector, where);
        break;
    case STOP_OUT_OF_ROOM:
        result_error("the check changed more state than can be put back%s", where);
        break;
    }
}

/* Two jobs on one CPU, which the firmware wakes anew between them. They reuse the one CPU_MAIN job. */
static bool run_across_init(const struct run *run, const struct check *check, unsigned cpu, unsigned seconds)
{
    struct cpu_job *job = make_job(CPU_MAIN, run->subject, cpu, check->before_init);

    job->leaves_registers = true;
    if (!run->platform->run_on(cpu, cpu_run, job, seconds))
        return false;
    if (job->stop.cause != STOP_NONE)
        return true;
    job = make_job(CPU_MAIN, run->subject, cpu, check->run);
    job->inherits_registers = true;
    return run->platform->run_on(cpu, cpu_run, job, seconds);
}

bool attempt_check(const struct run *run, const struct check *check, unsigned cpu, struct result *result)
{
    const struct platform *platform = run->platform;
    unsigned seconds = SECONDS_PER_EFFORT * run->options->effort + 2 * run->options->soak_seconds;
    struct cpu_job *job =
        make_job(CPU_MAIN, run->subject, check->peer ? platform->boot_cpu : cpu, check->run);
    struct cpu_job *peer_job = check->peer ? make_job(CPU_PEER, run->subject, cpu, check->peer) : NULL;

    uint64_t trace_start = trace_position;

    result_begin(result, check->kind != CHECK_VERDICT);
    case_begin_check(check, run->subject->pmu_of(check->peer ? platform->boot_cpu : cpu),
                     run->subject->write_case, result);
    bool answered = peer_job             ? platform->run_with_peer(cpu, cpu_run, job, peer_job, seconds)
                    : check->before_init ? run_across_init(run, check, cpu, seconds)
                                         : platform->run_on(cpu, cpu_run, job, seconds);
    if (!answered)
        expect_that(REQUIRED, false, "the check ends", "no answer", "CPU %u did not finish within %u seconds",
                    cpu, seconds);
    explain_stop(job);
    if (peer_job)
        explain_stop(peer_job);
    case_end_check();
    result_end();
    if (run->options->trace && !run->options->script) {
        report_comment("trace", "# CPU %u", check->peer ? platform->boot_cpu : cpu);
        run->subject->list_trace(trace_start, trace_position);
    }
    return answered;
}
