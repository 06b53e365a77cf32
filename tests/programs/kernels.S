/* The frames that codecs and BLAS make by hand, with no tables. Each takes a count in rdi. */
#define FUNCTION(name) .p2align 4; .globl name; .hidden name; .type name, @function; name:
#define END(name) .size name, . - name
#define SPIN(count) mov count, %rcx; 9: dec %rcx; jg 9b

    .text
/* The old stack pointer is kept in the realigned frame. */
FUNCTION(realign_by_slot)
    push %rbx
    push %rbp
    mov %rsp, %rax
    and $-64, %rsp
    sub $192, %rsp
    mov %rax, 128(%rsp)
    xor %eax, %eax
    xor %ebp, %ebp
    mov %rdi, %rbx
    movaps %xmm0, (%rsp)
    SPIN(%rbx)
    call subroutine
    mov 128(%rsp), %rsp
    pop %rbp
    pop %rbx
    ret
END(realign_by_slot)

/* It uses its caller's registers, and is called with any alignment. */
FUNCTION(subroutine)
    mov %rdi, %rbp
    SPIN(%rbp)
    ret
END(subroutine)

/* The old stack pointer is kept in a scratch register, even across a call. */
FUNCTION(realign_by_register)
    push %rbp
    mov %rsp, %r10
    sub $72, %rsp
    and $-32, %rsp
    SPIN(%rdi)
    push %rdi
    call subroutine
    mov %r10, %rsp
    pop %rbp
    ret
END(realign_by_register)

/* Registers are saved by moves, and a page-aligned buffer is probed. */
FUNCTION(realign_to_page)
    sub $96, %rsp
    mov %rbx, (%rsp)
    mov %rbp, 8(%rsp)
    mov %r12, 16(%rsp)
    mov %rsp, %rbx
    sub $8320, %rsp
    and $-4096, %rsp
    movl $0, 4096(%rsp)
    mov %rdi, %rbp
    mov %rdi, %r12
    SPIN(%r12)
    call callback
    mov %rbx, %rsp
    mov (%rsp), %rbx
    mov 8(%rsp), %rbp
    mov 16(%rsp), %r12
    add $96, %rsp
    ret
END(realign_to_page)

/* No direct path leads from its start to a return. */
FUNCTION(dispatch)
    push %rbx
    sub $32, %rsp
    lea .Lcases(%rip), %rbx
    mov %edi, %eax
    and $1, %eax
    movslq (%rbx, %rax, 4), %rax
    add %rbx, %rax
    jmp *%rax
    .p2align 4
.Leven:
    SPIN(%rdi)
    add $32, %rsp
    pop %rbx
    ret
    .p2align 4
.Lodd:
    SPIN(%rdi)
    add $32, %rsp
    pop %rbx
    ret
END(dispatch)

/* The stack pointer differs from one turn to the next. */
FUNCTION(push_in_loop)
    push %rbp
    mov %rsp, %rbp
    mov $3, %eax
1:  push (%rsp)
    dec %eax
    jg 1b
    SPIN(%rdi)
    leave
    ret
END(push_in_loop)

/* Its call never returns, and a return address lies where the next function would look for one. */
FUNCTION(leave_for_good)
    push (%rsp)
    SPIN(%rdi)
    call finish
END(leave_for_good)

FUNCTION(tail_call)
    SPIN(%rdi)
    jmp dispatch
END(tail_call)

    .section .rodata
.Lcases:
    .long .Leven - .Lcases, .Lodd - .Lcases
    .section .note.GNU-stack, "", @progbits
