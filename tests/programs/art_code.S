/*
 * The code of the stand-in for ART, or with -DOAT of an OAT file. Each function saves the register
 * of the dex pc, sets that from its step, and calls the next step. None touches the frame pointer.
 */
#if defined __x86_64__
#define DEX_PC 12
#define ENTER push %r12; .cfi_def_cfa_offset 16; .cfi_offset DEX_PC, -16; mov 8(%rdi), %r12
#define FETCH movzwl (%r12), %eax
#define CALL add $16, %rdi; call *(%rdi)
#define LEAVE pop %r12; .cfi_def_cfa_offset 8; .cfi_restore DEX_PC; ret
#elif defined __i386__
#define DEX_PC 6
#define ENTER push %esi; .cfi_def_cfa_offset 8; .cfi_offset DEX_PC, -8; mov 8(%esp), %eax; \
    mov 4(%eax), %esi
#define FETCH movzwl (%esi), %ecx
#define CALL add $8, %eax; push %eax; push %eax; .cfi_def_cfa_offset 16; call *(%eax)
#define LEAVE add $8, %esp; pop %esi; .cfi_def_cfa_offset 4; .cfi_restore DEX_PC; ret
#elif defined __aarch64__
#define DEX_PC 22
#define ENTER stp x22, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset DEX_PC, -16; \
    .cfi_offset 30, -8; ldr x22, [x0, 8]
#define FETCH ldrh w1, [x22]
#define CALL ldr x1, [x0, 16]!; blr x1
#define LEAVE ldp x22, x30, [sp], 16; .cfi_def_cfa_offset 0; \
    .cfi_restore DEX_PC; .cfi_restore 30; ret
#else
    .syntax unified
    .eabi_attribute Tag_ABI_VFP_args, 1
    .thumb
#define DEX_PC 4
#define ENTER push {r4, lr}; .cfi_def_cfa_offset 8; .cfi_offset DEX_PC, -8; .cfi_offset 14, -4; \
    ldr r4, [r0, 4]
#define FETCH ldrh r1, [r4]
#define CALL ldr r1, [r0, 8]!; blx r1
#define LEAVE pop {r4, pc}
#endif

/* A value expression for register 0: push "DEX1", drop it, and push the register of the dex pc. */
#define MARK .cfi_escape 0x16, 0, 9, 0x0c, 0x44, 0x45, 0x58, 0x31, 0x13, 0x92, DEX_PC, 0

#define BEGIN(name) .balign 16; .type name, %function; name: .cfi_startproc; ENTER
#define END(name) CALL; LEAVE; .cfi_endproc; .size name, . - name

#if defined OAT || defined __arm__
    .cfi_sections .debug_frame
#endif
    .text
#ifdef OAT
    .globl oatdata
oatdata:
    BEGIN(shop.Cart.total); END(shop.Cart.total)
    BEGIN(art_jni_trampoline); END(art_jni_trampoline)
#else
    .globl ExecuteNterpImpl, ExecuteSwitchImplAsm, compiled_method, Thread_sleep
    BEGIN(ExecuteNterpImpl); MARK; .rept 32; nop; .endr; FETCH; END(ExecuteNterpImpl)
    BEGIN(ExecuteSwitchImplAsm); MARK; END(ExecuteSwitchImplAsm)
    BEGIN(compiled_method); END(compiled_method)
    BEGIN(Thread_sleep); END(Thread_sleep)
#endif
    .section .note.GNU-stack, "", %progbits
