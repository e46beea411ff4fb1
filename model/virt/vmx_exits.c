/* An exit in SVM's terms, told in VMX's (Intel SDM vol. 3, "Recording VM-Exit Information"). */
#include "model/hv/ept.h"
#include "model/hv/host.h"
#include "model/hv/memory.h"
#include "model/log.h"
#include "model/virt/nested.h"
#include "model/virt/vmx.h"

#define INTERRUPTION_SOFTWARE_EXCEPTION (6 << 8)
#define DR6_CAUSES                      (BITS(3, 0) | BITS(14, 13))
#define VIOLATION_IN_PAGE               BIT(8)
#define DR_ACCESS_FROM                  BIT(4)

static const struct {
    enum svm_exit code;
    enum vmx_reason reason;
} plain_exits[] = {
    {SVM_EXIT_CPUID, REASON_CPUID},
    {SVM_EXIT_RDPMC, REASON_RDPMC},
    {SVM_EXIT_VINTR, REASON_INTERRUPT_WINDOW},
    {SVM_EXIT_HLT, REASON_HLT},
    {SVM_EXIT_RDTSC, REASON_RDTSC},
    {SVM_EXIT_PAUSE, REASON_PAUSE},
    {SVM_EXIT_INVD, REASON_INVD},
    {SVM_EXIT_WBINVD, REASON_WBINVD},
    {SVM_EXIT_XSETBV, REASON_XSETBV},
    {SVM_EXIT_MWAIT, REASON_MWAIT},
    {SVM_EXIT_MONITOR, REASON_MONITOR},
    {SVM_EXIT_SHUTDOWN, REASON_TRIPLE_FAULT},
};

static enum vmx_reason plain_reason(const struct cpu *cpu, uint64_t code)
{
    for (unsigned i = 0; i < ARRAY_SIZE(plain_exits); i++)
        if (plain_exits[i].code == code)
            return plain_exits[i].reason;
    model_error("exit %#lx of a VMX guest at %#lx is not modelled", code, cpu->rip);
}

static void describe_exception(struct cpu *cpu, const struct nested_exit *from, struct vmx_exit *exit)
{
    unsigned vector = from->code - SVM_EXIT_EXCEPTION;

    exit->reason = REASON_EXCEPTION_OR_NMI;
    exit->interruption = SVM_EVENT_VALID | vector |
                         (vector == VECTOR_BP ? INTERRUPTION_SOFTWARE_EXCEPTION : SVM_EVENT_EXCEPTION);
    if (event_has_error_code(vector))
        exit->interruption |= SVM_EVENT_HAS_ERROR | from->info_1 << 32;
    if (vector == VECTOR_PF)
        exit->qualification = from->info_2;
    if (vector == VECTOR_DB) {
        exit->qualification = cpu->vmcb->save.dr6 & DR6_CAUSES;
        cpu->vmcb->save.dr6 &= ~DR6_CAUSES;
    }
}

/* SVM gives no linear address, so its valid bit stays clear. KVM reads VIOLATION_IN_PAGE all the same. */
static void describe_ept_fault(struct cpu *cpu, const struct nested_exit *from, struct vmx_exit *exit)
{
    struct ept_mapping mapping = ept_translate(cpu->nested.control->nested_cr3, from->info_2, ACCESS_READ);

    vmcs_set(cpu, GUEST_PHYSICAL_ADDRESS, from->info_2);
    exit->reason = mapping.misconfigured ? REASON_EPT_MISCONFIGURATION : REASON_EPT_VIOLATION;
    exit->qualification = mapping.misconfigured
                              ? 0
                              : ept_right_for(from->info_1) | mapping.rights << 3 |
                                    (from->info_1 & NESTED_FAULT_IN_PAGE ? VIOLATION_IN_PAGE : 0);
}

/* SVM gives the direction in bit 0, string and REP in bits 2 and 3, the size in bits 6:4 and the port above.
 */
static uint64_t io_qualification(uint64_t info)
{
    return (bits_field(info, 6, 4) - 1) | (info & 1) << 3 | bits_field(info, 3, 2) << 4 |
           (info & BITS(31, 16));
}

static void describe_operands(struct cpu *cpu, uint64_t code, struct vmx_exit *exit)
{
    struct instruction instruction;

    instruction_decode(cpu, &instruction);
    if (code == SVM_EXIT_INVLPG) {
        exit->reason = REASON_INVLPG;
        exit->qualification = instruction.data_address;
    } else if (code < SVM_EXIT_READ_DR0) {
        exit->reason = REASON_CR_ACCESS;
        exit->qualification = vmx_cr_qualification(&instruction);
    } else {
        exit->reason = REASON_DR_ACCESS;
        exit->qualification =
            instruction.reg | (code < SVM_EXIT_WRITE_DR0 ? DR_ACCESS_FROM : 0) | instruction.rm << 8;
    }
}

/* False if the APIC has withdrawn it. */
static bool acknowledge_interrupt(struct cpu *cpu, struct vmx_exit *exit)
{
    if (cpu->pending_vector == NO_VECTOR)
        host_collect_interrupts(cpu, true, false);
    if (cpu->pending_vector == NO_VECTOR)
        return false;
    exit->interruption = SVM_EVENT_VALID | SVM_EVENT_INTERRUPT | cpu->pending_vector;
    cpu->pending_vector = NO_VECTOR;
    return true;
}

void vmx_report_exit(struct cpu *cpu, const struct nested_exit *from)
{
    struct vmx_exit exit = {.length = from->next_rip ? from->next_rip - cpu->rip : 0};

    switch (from->code) {
    case SVM_EXIT_READ_CR0 ... SVM_EXIT_EXCEPTION - 1:
    case SVM_EXIT_INVLPG:
        describe_operands(cpu, from->code, &exit);
        break;
    case SVM_EXIT_EXCEPTION ... SVM_EXIT_INTR - 1:
        describe_exception(cpu, from, &exit);
        break;
    case SVM_EXIT_INTR:
        exit.reason = REASON_INTERRUPT;
        if (vmx_control(cpu, EXIT_CONTROLS, EXIT_ACKNOWLEDGE_INTERRUPT) && !acknowledge_interrupt(cpu, &exit))
            return;
        break;
    case SVM_EXIT_NMI:
        exit.reason = REASON_EXCEPTION_OR_NMI;
        exit.interruption = SVM_EVENT_VALID | SVM_EVENT_NMI | VECTOR_NMI;
        break;
    case SVM_EXIT_IO:
        exit.reason = REASON_IO;
        exit.qualification = io_qualification(from->info_1);
        break;
    case SVM_EXIT_MSR:
        exit.reason = from->info_1 ? REASON_WRMSR : REASON_RDMSR;
        break;
    case SVM_EXIT_NESTED_PAGE_FAULT:
        describe_ept_fault(cpu, from, &exit);
        break;
    default:
        exit.reason = plain_reason(cpu, from->code);
    }
    /* The host injects an interrupted INT n anew, and needs its length for that. */
    if ((from->during & SVM_EVENT_TYPE) == SVM_EVENT_SOFTWARE) {
        struct instruction instruction;

        instruction_decode(cpu, &instruction);
        exit.length = instruction.length;
    }
    vmx_exit(cpu, &exit);
    vmcs_set(cpu, VECTORING_INFORMATION, (uint32_t)from->during);
    vmcs_set(cpu, VECTORING_ERROR_CODE, from->during >> 32);
    /* The exit stands in for an NMI's delivery. */
    if (from->code == SVM_EXIT_NMI) {
        cpu->nmi_pending = false;
        cpu->nmi_blocked = true;
    }
}
