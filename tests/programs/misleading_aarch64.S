/* Code that is easy to misread. A label gives the size of the frame there, or that none is known. */
#define AT(label) .type label, %function; label:

/* A switch that jumps through the link register. */
    stp x29, x30, [sp, #-16]!
    adr x30, 1f
    add x30, x30, w0, sxtb #2
AT(none_switch)
    br x30
1:  ldp x29, x30, [sp], #16
    ret

/* One through x16 is no veneer. */
    stp x29, x30, [sp, #-16]!
    adr x17, 1f
    add x16, x17, w0, sxtb #2
AT(none_switch_through_x16)
    br x16
1:  ldp x29, x30, [sp], #16
    ret

AT(frame0_near_veneer)
    adrp x16, .
    add x16, x16, #8
    br x16

AT(frame0_relative_veneer)
    ldr x16, 1f
    adr x17, .
    add x16, x16, x17
    br x16

AT(frame0_absolute_veneer)
    ldr x16, 1f
    br x16

/* mold's .plt.got */
AT(frame0_bound_stub)
    adrp x16, .
    ldr x17, [x16, #8]
    br x17
1:  .quad 0
