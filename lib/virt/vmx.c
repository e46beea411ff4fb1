/* The guest under VMX, after Intel SDM vol. 3, "VM Entries" and "VMX Capability Reporting Facility". */
#include "lib/virt/vmx.h"

#include "lib/base/string.h"
#include "lib/virt/backend.h"
#include "lib/virt/vmcs_fields.h"
#include "lib/x86/cpu.h"
#include "lib/x86/probe.h"

#define MSR_FEATURE_CONTROL   0x3a
#define MSR_SYSENTER_CS       0x174
#define MSR_SYSENTER_ESP      0x175
#define MSR_SYSENTER_EIP      0x176
#define MSR_VMX_BASIC         0x480
#define MSR_VMX_CONTROLS      0x481
#define MSR_VMX_CR0_FIXED0    0x486
#define MSR_VMX_CR4_FIXED0    0x488
#define MSR_VMX_TRUE_CONTROLS 0x48d

#define FEATURE_LOCKED          BIT(0)
#define FEATURE_VMX_OUTSIDE_SMX BIT(2)
#define BASIC_REVISION          BITS(30, 0)
#define BASIC_TRUE_CONTROLS     BIT(55)
#define CR0_NE                  BIT(5)

#define ATTRIBUTES_BUSY_TSS 0x8b
#define ATTRIBUTES_UNUSABLE 0x1000 /* packed like the rest */

#define ERROR_HOST_STATE    8
#define REASON_EXCEPTION    0
#define REASON_INTERRUPT    1
#define REASON_CPUID        10
#define REASON_RDPMC        15
#define REASON_ENTRY_FAILED 0x80000000
#define REASON_GUEST_STATE  (REASON_ENTRY_FAILED | 33)
#define REASON_MSR_LIST     (REASON_ENTRY_FAILED | 34)
#define INTERRUPTION_NMI    2

#define CONTROL_FIELDS 4

static const uint16_t control_fields[CONTROL_FIELDS] = {PIN_CONTROLS, PROCESSOR_CONTROLS, EXIT_CONTROLS,
                                                        ENTRY_CONTROLS};
static const struct {
    uint16_t address, count;
} list_fields[VMX_LISTS] = {
    [VMX_ENTRY_LOAD_LIST] = {ENTRY_LOAD_ADDRESS, ENTRY_LOAD_COUNT},
    [VMX_EXIT_STORE_LIST] = {EXIT_STORE_ADDRESS, EXIT_STORE_COUNT},
    [VMX_EXIT_LOAD_LIST] = {EXIT_LOAD_ADDRESS, EXIT_LOAD_COUNT},
};

static _Alignas(PAGE_SIZE) struct {
    uint32_t region[PAGE_SIZE / 4], vmcs[PAGE_SIZE / 4];
    uint8_t msr_bitmap[PAGE_SIZE];
    struct {
        uint64_t index, value;
    } lists[VMX_LISTS];
} memory;

static struct {
    bool on, launched;
    uint32_t controls[CONTROL_FIELDS];
    uint64_t allowed[CONTROL_FIELDS]; /* a 1 in the low half forbids 0, and a 0 in the high half forbids 1 */
} vmx;

bool vmx_set_control(enum vmx_control control, bool on)
{
    unsigned field = control / 32, bit = control % 32;

    if (on ? !bits_test(vmx.allowed[field], 32 + bit) : bits_test(vmx.allowed[field], bit))
        return false;
    vmx.controls[field] = (vmx.controls[field] & ~BIT(bit)) | (on ? BIT(bit) : 0);
    vmx_write(control_fields[field], vmx.controls[field]);
    return true;
}

void vmx_set_list(enum vmx_list list, uint32_t index, uint64_t value)
{
    memory.lists[list].index = index;
    memory.lists[list].value = value;
    vmx_write(list_fields[list].address, (uintptr_t)&memory.lists[list]);
    vmx_write(list_fields[list].count, index != 0);
}

uint64_t vmx_stored_value(void)
{
    return memory.lists[VMX_EXIT_STORE_LIST].value;
}

static void write_segment(enum segment segment, uint16_t selector, uint32_t attributes)
{
    vmx_write(GUEST_SELECTOR(segment), selector);
    vmx_write(GUEST_LIMIT(segment), UINT32_MAX);
    vmx_write(GUEST_BASE(segment), 0);
    vmx_write(GUEST_ATTRIBUTES(segment), (attributes & 0xff) | (attributes >> 8) << 12);
}

static void write_both(unsigned guest, unsigned host, uint64_t value)
{
    vmx_write(guest, value);
    vmx_write(host, value);
}

static void write_descriptors(void)
{
    const struct descriptors *tables = &cpu_current()->descriptors;
    uint32_t fs_gs = guest_read_fs_gs();

    for (enum segment segment = ES; segment <= DS; segment++) {
        write_segment(segment, SELECTOR_DATA, ATTRIBUTES_DATA(0));
        vmx_write(HOST_SELECTOR(segment), segment == CS ? SELECTOR_CODE : SELECTOR_DATA);
    }
    for (enum segment segment = FS; segment <= LDTR; segment++)
        write_segment(segment, 0, ATTRIBUTES_UNUSABLE);
    vmx_write(HOST_SELECTOR(FS), fs_gs & BITS(15, 3));
    vmx_write(HOST_SELECTOR(GS), (fs_gs >> 16) & BITS(15, 3));
    vmx_write(HOST_FS_BASE, msr_read_or_zero(X86_MSR_FS_BASE));
    vmx_write(HOST_GS_BASE, msr_read_or_zero(X86_MSR_GS_BASE));

    write_segment(TR, SELECTOR_TSS, ATTRIBUTES_BUSY_TSS);
    vmx_write(GUEST_LIMIT(TR), sizeof(tables->tss) - 1);
    vmx_write(HOST_TR_SELECTOR, SELECTOR_TSS);
    write_both(GUEST_BASE(TR), HOST_TR_BASE, (uintptr_t)&tables->tss);
    write_both(GUEST_GDTR_BASE, HOST_GDTR_BASE, (uintptr_t)tables->gdt);
    write_both(GUEST_IDTR_BASE, HOST_IDTR_BASE, (uintptr_t)tables->idt);
    vmx_write(GUEST_GDTR_LIMIT, sizeof(tables->gdt) - 1);
    vmx_write(GUEST_IDTR_LIMIT, sizeof(tables->idt) - 1);
}

static void write_state(void)
{
    /* A cleared VMCS holds no defined values. */
    static const uint16_t zero_fields[] = {
        EXCEPTION_BITMAP, PAGE_FAULT_MASK,     PAGE_FAULT_MATCH,
        CR3_TARGET_COUNT, ENTRY_INTERRUPTION,  CR0_MASK,
        CR4_MASK,         CR0_SHADOW,          CR4_SHADOW,
        GUEST_ACTIVITY,   GUEST_PENDING_DEBUG, VMCS_GUEST_DEBUGCTL,
    };

    for (unsigned i = 0; i < ARRAY_SIZE(zero_fields); i++)
        vmx_write(zero_fields[i], 0);
    for (enum vmx_list list = 0; list < VMX_LISTS; list++)
        vmx_set_list(list, 0, 0);
    write_descriptors();
    write_both(GUEST_CR0, HOST_CR0, x86_read_cr0());
    write_both(VMCS_GUEST_CR3, HOST_CR3, x86_read_cr3());
    write_both(GUEST_SYSENTER_CS, HOST_SYSENTER_CS, msr_read_or_zero(MSR_SYSENTER_CS));
    write_both(GUEST_SYSENTER_ESP, HOST_SYSENTER_ESP, msr_read_or_zero(MSR_SYSENTER_ESP));
    write_both(GUEST_SYSENTER_EIP, HOST_SYSENTER_EIP, msr_read_or_zero(MSR_SYSENTER_EIP));
    vmx_write(GUEST_DR7, DR7_AT_RESET);
    vmx_write(LINK_POINTER, UINT64_MAX);
    vmx_write(MSR_BITMAP, (uintptr_t)memory.msr_bitmap);
    /* The exit point loads the real stack pointer before it uses one. */
    vmx_write(HOST_RSP, 0);
    vmx_write(HOST_RIP, (uintptr_t)vmx_exit_point);
}

/* Starts from the older capability MSRs, whose defaults every processor and hypervisor supports. */
static bool write_controls(uint64_t basic)
{
    static const uint8_t needed[] = {VMX_NMI_EXITING,     VMX_USE_MSR_BITMAP,   VMX_EXIT_TO_64_BIT,
                                     VMX_ENTRY_TO_64_BIT, VMX_ENTRY_LOAD_DEBUG, VMX_EXIT_SAVE_DEBUG};

    for (unsigned field = 0; field < CONTROL_FIELDS; field++) {
        uint64_t defaults = msr_read_or_zero(MSR_VMX_CONTROLS + field);
        uint64_t allowed =
            basic & BASIC_TRUE_CONTROLS ? msr_read_or_zero(MSR_VMX_TRUE_CONTROLS + field) : defaults;

        vmx.allowed[field] = allowed;
        vmx.controls[field] = (defaults | allowed) & (allowed >> 32);
    }
    for (unsigned i = 0; i < ARRAY_SIZE(needed); i++)
        if (!vmx_set_control(needed[i], true))
            return false;
    return true;
}

static struct guest_refusal obtain_permission(bool may_lock)
{
    uint64_t features = 0;

    if (msr_read(MSR_FEATURE_CONTROL, &features) != NO_FAULT)
        return (struct guest_refusal){"IA32_FEATURE_CONTROL cannot be read", .broken = true};
    if (features & FEATURE_LOCKED)
        return (struct guest_refusal){.reason =
                                          features & FEATURE_VMX_OUTSIDE_SMX
                                              ? NULL
                                              : "VMX is locked off; enable VT-x in the firmware's set-up"};
    if (!may_lock)
        return (struct guest_refusal){.reason =
                                          "firmware left VMX unlocked; lock-vmx=on locks it on until reset"};
    if (msr_write_no_restore(MSR_FEATURE_CONTROL, features | FEATURE_LOCKED | FEATURE_VMX_OUTSIDE_SMX) !=
        NO_FAULT)
        return (struct guest_refusal){"IA32_FEATURE_CONTROL cannot be set", .broken = true};
    return (struct guest_refusal){0};
}

/* The end of the job restores CR0 and CR4. If any MSR read here is missing, the first entry fails. */
static const char *enter_root_operation(void)
{
    uint64_t basic = msr_read_or_zero(MSR_VMX_BASIC);
    uint64_t cr0 = x86_read_cr0() | CR0_NE;
    uint64_t cr4 = x86_read_cr4() | X86_CR4_VMXE;

    /* No processor fixes any other bit at 1, so a demand for one is not to be trusted. */
    if ((msr_read_or_zero(MSR_VMX_CR0_FIXED0) & ~cr0) || (msr_read_or_zero(MSR_VMX_CR4_FIXED0) & ~cr4))
        return "the VMX capability MSRs demand unknown CR0 or CR4 bits";
    x86_write_cr0(cr0);
    if (x86_probe_write_cr4(cr4) != NO_FAULT)
        return "CR4.VMXE cannot be set";

    memset(&memory, 0, sizeof(memory));
    memory.region[0] = memory.vmcs[0] = basic & BASIC_REVISION;
    vmx.on = vmx_on((uintptr_t)memory.region) == NO_FAULT;
    if (!vmx.on)
        return "VMXON fails";
    if (vmx_clear((uintptr_t)memory.vmcs) != NO_FAULT || vmx_make_current((uintptr_t)memory.vmcs) != NO_FAULT)
        return "the VMCS cannot be loaded";
    if (!write_controls(basic))
        return "a basic VMX control is missing";
    write_state();
    return NULL;
}

static struct guest_refusal switch_on(bool may_lock)
{
    struct guest_refusal refusal = obtain_permission(may_lock);

    vmx.on = vmx.launched = false;
    return refusal.reason ? refusal : (struct guest_refusal){enter_root_operation(), .broken = true};
}

static void switch_off(void)
{
    if (!vmx.on)
        return;
    vmx.on = false;
    vmx_clear((uintptr_t)memory.vmcs);
    vmx_off();
}

static void load(const struct guest_start *start)
{
    write_segment(CS, start->code_selector, ATTRIBUTES_CODE(start->ring));
    write_segment(SS, start->stack_selector, ATTRIBUTES_DATA(start->ring));
    write_both(GUEST_CR4, HOST_CR4, x86_read_cr4());
    vmx_write(GUEST_RIP, start->rip);
    vmx_write(GUEST_RSP, start->rsp);
    vmx_write(GUEST_RFLAGS, start->rflags);
    vmx_write(GUEST_INTERRUPTIBILITY, 0);
    vmx_set_control(VMX_INTERRUPT_EXITING, start->rflags & X86_RFLAGS_IF);
}

static void intercept_rdpmc(bool on)
{
    vmx_set_control(VMX_RDPMC_EXITING, on);
}

static enum guest_exit explain_failure(int status)
{
    if (status != VMX_FAILED)
        return guest_unexpected("VM entry raises %s", fault_name(status));

    uint64_t error = vmx_read(INSTRUCTION_ERROR);
    return error == ERROR_HOST_STATE ? GUEST_BAD_HOST_STATE
                                     : guest_unexpected("VM entry gives error %lu", error);
}

static enum guest_exit enter(void)
{
    int status = vmx_switch(vmx.launched);

    if (status != NO_FAULT)
        return explain_failure(status);

    uint32_t reason = vmx_read(EXIT_REASON);
    vmx.launched |= !(reason & REASON_ENTRY_FAILED);
    switch (reason) {
    case REASON_CPUID:
        return GUEST_FINISHED;
    case REASON_RDPMC:
        return GUEST_EXIT_RDPMC;
    case REASON_INTERRUPT:
        return GUEST_EXIT_INTERRUPT;
    case REASON_GUEST_STATE:
        return GUEST_BAD_GUEST_STATE;
    case REASON_MSR_LIST:
        return GUEST_BAD_MSR_LIST;
    default:
        if (reason != REASON_EXCEPTION || bits_field(vmx_read(EXIT_INTERRUPTION), 10, 8) != INTERRUPTION_NMI)
            return guest_unexpected("VM exit reason %#x", reason);
        /* The exit consumed the NMI. */
        guest_raise_nmi();
        return GUEST_EXIT_NMI;
    }
}

const struct backend vmx_backend = {
    .switch_on = switch_on,
    .switch_off = switch_off,
    .load = load,
    .intercept_rdpmc = intercept_rdpmc,
    .enter = enter,
};
