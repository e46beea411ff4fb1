; Loops whose every instruction is listed as it is written; see loops.h. rdi counts the iterations, and rsi points to
; the warm page. No conditional jump follows the instruction that sets its flags, so none is fused
; unless its site says so.
; Family 10h does not predict a one-byte return that a branch leads to, so such returns have a prefix.

; enum site_kind
%define ARITHMETIC    0
%define WARM_LOAD     1
%define WARM_STORE    2
%define SPLIT_LOAD    3
%define LOCKED_UPDATE 4
%define PREFETCH_LINE 5
%define COLD_LOAD     6
%define BEHIND_MISS   7
%define TAKEN_JUMP    8
%define UNTAKEN_JUMP  9
%define RANDOM_JUMP   10
%define NEAR_CALL     11
%define NEAR_RETURN   12
%define STRAY_RETURN  13
%define STORED_LOAD   14
%define UC_LOAD       15
%define WC_LOAD       16
%define STRING_MOVE   17
%define WIDENED_LOAD  18
%define BURST_LOAD    19
%define SECOND_LOAD   20
%define RING_LOAD     21
%define STREAMING     22
%define FUSED_JUMP    23
%define BANK_LOADS    24
%define BANK_STORES   25

%define MOST_SITES 10
%define PAGE_SIZE  4096

; In the warm page
%define FIRST_LINK 0x40
%define STORED     0x80
%define SPLIT      0x17c
%define UPDATED    0x1c0
%define PREFETCHED 0x240
%define SEQUENCE   0x2c0
%define NARROW     0x350
%define STREAMED   0x3c0
%define ONE_BANK   0x440
%define BANK_STEP  0x100

%macro begin_loop 1
%define entry %1
%assign sites 0
public %1
[section .rodata]
global %1_sites:data hidden
%1_sites:
__SECT__
%endmacro

; site KIND, OPERAND, WIDTH, INSTRUCTION: the instruction, and its struct site.
%macro site 4+
%assign sites sites + 1
%if sites > MOST_SITES
    %error too many sites
%endif
%%start:
    %4
%%end:
[section .rodata]
    db %1, %%start - entry, %%end - %%start, %3
    dw %2
__SECT__
%endmacro

%macro end_loop 0
[section .rodata]
    db 0, 0, 0, 0, 0, 0
__SECT__
%endmacro

[section .rodata]
align 2
__SECT__

begin_loop ibs_plain
    site WARM_LOAD, FIRST_LINK, 8, mov rax, [rsi + FIRST_LINK]
    site ARITHMETIC, 0, 0, dec rdi
    site WARM_STORE, STORED, 8, mov [rsi + STORED], rax
    site ARITHMETIC, 0, 0, lea rdx, [rdx + 1]
    site TAKEN_JUMP, 0, 0, jnz ibs_plain
    ret
end_loop

begin_loop ibs_accesses
    site WARM_LOAD, FIRST_LINK, 8, mov rax, [rsi + FIRST_LINK]
    site WARM_STORE, STORED, 4, mov [rsi + STORED], eax
    site SPLIT_LOAD, SPLIT, 8, mov rdx, [rsi + SPLIT]
    site LOCKED_UPDATE, 0, 0, lock add [rsi + UPDATED], eax
    site ARITHMETIC, 0, 0, dec rdi
    site PREFETCH_LINE, 0, 0, prefetcht0 [rsi + PREFETCHED]
    site TAKEN_JUMP, 0, 0, jnz ibs_accesses
    ret
end_loop

; The random jump follows the top bit of a linear congruential sequence, which goes on from run to run.
begin_loop ibs_branches
    mov eax, [rsi + SEQUENCE]
.loop:
    site ARITHMETIC, 0, 0, imul eax, eax, 1664525
    site ARITHMETIC, 0, 0, add eax, 1013904223
    site NEAR_CALL, .leaf - entry, 0, call .leaf
.returned:
    site RANDOM_JUMP, .count - entry, 0, js .count
    site ARITHMETIC, 0, 0, lea rdx, [rdx + 1]
.count:
    site ARITHMETIC, 0, 0, dec rdi
    site ARITHMETIC, 0, 0, lea rcx, [rcx + 1]
    site UNTAKEN_JUMP, .loop - entry, 0, jo .loop
    site TAKEN_JUMP, .loop - entry, 0, jnz .loop
    mov [rsi + SEQUENCE], eax
    ret
align 16
.leaf:
    site NEAR_RETURN, .returned - entry, 0, rep ret
end_loop

begin_loop ibs_chase
    mov rax, [rsi + FIRST_LINK]
.loop:
    site COLD_LOAD, 0, 0, mov rax, [rax]
    site BEHIND_MISS, 0, 0, dec rdi
    site WARM_LOAD, FIRST_LINK, 8, mov rdx, [rsi + FIRST_LINK]
    site TAKEN_JUMP, .loop - entry, 0, jnz .loop
    ret
end_loop

extern ibs_typed_pages

begin_loop ibs_memory_types
    site UC_LOAD, 0, 0, mov rax, [ibs_typed_pages]
    site WC_LOAD, 0, 0, mov rax, [ibs_typed_pages + PAGE_SIZE]
    dec rdi
    site WARM_LOAD, FIRST_LINK, 8, mov rax, [rsi + FIRST_LINK]
    jnz ibs_memory_types
    ret
end_loop

%macro test_and_jump 1
    test rcx, rcx
    jnz %1
%endmacro

; A pair that straddles a line is not fused.
align 32
begin_loop ibs_decoding
    mov rcx, rdi
    lea rdx, [rsi + STORED]
.loop:
    mov rsi, rdx
    site ARITHMETIC, 0, 0, lea rdi, [rdx + 8]
    site STRING_MOVE, 0, 0, movsb
    dec rcx
    site FUSED_JUMP, .loop - entry, 0, test_and_jump .loop
    ret
end_loop

begin_loop ibs_forwarding
    site WARM_LOAD, FIRST_LINK, 8, mov rax, [rsi + FIRST_LINK]
    mov [rsi + STORED], rax
    site STORED_LOAD, STORED, 8, mov rdx, [rsi + STORED]
    call .leaf
.returned:
    lea rcx, [.landed]
    push rcx
    site STRAY_RETURN, .landed - entry, 0, rep ret
.landed:
    dec rdi
    jnz ibs_forwarding
    ret
align 16
.leaf:
    site NEAR_RETURN, .returned - entry, 0, rep ret
end_loop

; Each load waits for the one before, and nothing is stored.
begin_loop ibs_lone
    xor eax, eax
.loop:
    site WARM_LOAD, 0, 0, mov rax, [rsi + rax + FIRST_LINK]
    site ARITHMETIC, 0, 0, and eax, 0
    site ARITHMETIC, 0, 0, dec rdi
    lea rdx, [rdx + 1]
    site TAKEN_JUMP, .loop - entry, 0, jnz .loop
    ret
end_loop

; One turn of a ring. The padding makes it outlast the shortest periods.
begin_loop ibs_ring
    times 32 nop
.loop:
    site RING_LOAD, 0, 0, mov rsi, [rsi]
    dec rdi
    lea rdx, [rdx + 1]
    lea rcx, [rcx + 1]
    jnz .loop
    ret
end_loop

; Six accesses to different lines in one bank of the data cache: loads, or stores and loads by turns.
%macro one_bank 1
%assign place ONE_BANK
%rep 3
%if %1
    mov [rsi + place + 6 * BANK_STEP], edi
%else
    mov edx, [rsi + place + BANK_STEP]
%endif
    mov ecx, [rsi + place]
%assign place place + 2 * BANK_STEP
%endrep
%endmacro

begin_loop ibs_load_conflicts
    site BANK_LOADS, 0, 0, one_bank 0
    dec rdi
    jnz ibs_load_conflicts
    ret
end_loop

begin_loop ibs_store_conflicts
    site BANK_STORES, 0, 0, one_bank 1
    dec rdi
    jnz ibs_store_conflicts
    ret
end_loop

begin_loop ibs_widening
    mov [rsi + NARROW], edi
    site WIDENED_LOAD, NARROW, 8, mov rax, [rsi + NARROW]
    dec rdi
    jnz ibs_widening
    ret
end_loop

begin_loop ibs_streaming
    site STREAMING, STREAMED, 8, movnti [rsi + STREAMED], rdi
    site ARITHMETIC, 0, 0, dec rdi
    site WARM_STORE, STORED, 8, mov [rsi + STORED], rdi
    site ARITHMETIC, 0, 0, lea rdx, [rdx + 1]
    site TAKEN_JUMP, 0, 0, jnz ibs_streaming
    sfence
    ret
end_loop

extern ibs_links

; The chase's lines again, but no miss waits for another. Each line is read twice, an addition apart.
begin_loop ibs_burst
    lea rsi, [ibs_links]
.loop:
    mov rax, [rsi + 8 * rdi - 8]
    site BURST_LOAD, 0, 0, mov rdx, [rax]
    add rax, 8
    site SECOND_LOAD, 0, 0, mov rcx, [rax]
    dec rdi
    jnz .loop
    ret
end_loop

; It needs no memory but the stack, and lies within one page, so it can run at any alias.
%macro calls 0
%%loop:
    call %%leaf
    dec rdi
    jnz %%loop
%%leaf:
    rep ret
%endmacro

align 16
public ibs_calls
    calls
    times PAGE_SIZE - ($ - ibs_calls) int3
    calls ; for loops_map_large()

; It lies within one fetch block, and so within one page.
align 32
public ibs_cold_code
    clflush [ibs_cold_code]
    mfence
    dec rdi
    jz .leave
    jmp near ibs_cold_code + PAGE_SIZE
.leave:
    ret
