/*
 * Intercepted instructions come in clusters, such as KVM's VMREADs, and a world switch costs as much as a
 * hundred interpreted instructions that no unit sees. So the model interprets up to the next one, wherever
 * that has been faster before.
 */
#include "model/hv/step.h"

#include "model/hv/decode.h"
#include "model/hv/unit.h"
#include "model/profile.h"

#define LONGEST_GAP 120
#define SITES       1024
#define RETRY_AFTER 50 /* visits to a site where it was slower */

struct state {
    bool debugged; /* a debugger's breakpoints are QEMU's, and an interpreted instruction would miss them */
    uint8_t waits[SITES];
};

UNIT_STATE(look_ahead_unit, struct state, state_of);

static void reset(struct cpu *cpu)
{
    state_of(cpu)->debugged = trait(cpu, "debugged");
}

static bool is_intercepted(const struct instruction *instruction)
{
    const uint64_t left_to_qemu = BIT(OP_IO) | BIT(OP_HLT) | BIT(OP_MWAIT) | BIT(OP_XSETBV);

    return instruction->trapped && !bits_test(left_to_qemu, instruction->operation);
}

bool look_ahead(struct cpu *cpu)
{
    struct state *state = state_of(cpu);
    uint8_t *waits = &state->waits[cpu->rip % SITES];
    struct instruction instruction;

    if (*waits) {
        --*waits;
        return false;
    }
    if (state->debugged || !cpu_in_64_bit_mode(cpu) || (cpu->rflags & (RFLAGS_TF | RFLAGS_RF)))
        return false;
    for (unsigned count = 0; count < LONGEST_GAP; count++) {
        instruction_decode(cpu, &instruction);
        if (is_intercepted(&instruction))
            return true;
        if (instruction.operation != OP_OTHER || decode_is_string(instruction.opcode) ||
            !interpret(cpu, &instruction))
            break;
        cpu->rip = instruction.next;
        cpu->tsc += instruction.cycles;
    }
    *waits = RETRY_AFTER;
    return false;
}

UNIT(look_ahead_unit, .state_size = sizeof(struct state), .reset = reset);
