/* Code that is easy to misread. A label gives the size of the frame there, or that none is known. */
#define AT(label) .type label, %function; label:

    .syntax unified
    .fpu vfpv3-d16
    .thumb
AT(callee)
    bx lr

/* The nearest thing that looks like a prologue is a literal, and no epilogue follows. */
    push {r4, lr}
    sub sp, #64
    ldr r0, 1f
    b 2f
    .balign 4
1:  .word 0x0000b5f0
2:  movs r1, #0
AT(frame72_after_literal)
    bl callee
    udf #0

/* A switch that jumps through the link register. */
    push {r4, lr}
    adr.w lr, 1f
    ldr.w r4, [lr, r0, lsl #2]
    add lr, r4
AT(frame8_switch)
    bx lr
    .balign 4
1:  .word 2f + 1 - 1b
2:  pop {r4, pc}

/* An epilogue within an IT block. */
    push {r4, lr}
    cmp r0, #0
    itt eq
AT(frame8_before_conditional_pop)
    popeq {r4, lr}
AT(none_after_conditional_pop)
    beq callee
    pop {r4, pc}

/* Wide instructions that straddle words, whose first halves begin as ARM's do. */
    .balign 4
    push {r3, r4, r5, lr}
1:  ldrex r3, [r0]
    strex r1, r2, [r0]
    cmp r1, #0
AT(frame16_among_wide)
    bne 1b
    cmp r3, #1
AT(frame16_before_wide_pop)
    ble 1b
    pop {r3, r4, r5, lr}
    b.w callee

/* lld's veneer. */
    movw ip, #1
AT(frame0_thumb_veneer)
    movt ip, #1
    bx ip

/* mold's veneer. */
    .balign 4
    mov ip, pc
AT(frame0_into_arm)
    bx ip
    .arm
    ldr ip, [pc, #4]
AT(frame0_relative_veneer)
    add ip, ip, pc
    bx ip
    .word 0

    movw ip, #1
AT(frame0_arm_veneer)
    movt ip, #1
    bx ip

/* lld's PLT header. */
    push {lr}
    add lr, pc, #0
AT(frame4_plt_header)
    add lr, lr, #4096
    ldr pc, [lr, #372]!

    push {r8}
    subs r2, r2, #64
    popcc {r8}
AT(none_after_arm_pop)
    bcc 1f
    pop {r8}
1:  bx lr

/* The return address will be loaded from a slot that it has yet to be copied to. */
    push {r0, r1, r4, lr}
AT(none_before_copy)
    ldr r2, [sp, #12]
    str r2, [sp]
    ldr lr, [sp]
    add sp, sp, #16
    bx lr

/* mcount, which returns through ip. */
    push {r0, r1, r2, r3, lr}
AT(none_in_mcount)
    pop {r0, r1, r2, r3, ip, lr}
    bx ip
