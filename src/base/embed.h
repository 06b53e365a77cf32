/* Puts a file's bytes into the program, from `name` to `name_end`, where a NUL follows. */
#pragma once

/* Without global symbols, aarch64's linker gives all that share a section one entry of the GOT. */
#define EMBED(name, path)                                                                          \
    extern const char name[], name##_end[];                                                        \
    __asm__(".pushsection .rodata\n.globl " #name ", " #name "_end\n" #name ":\n"                  \
            ".incbin \"" path "\"\n" #name "_end:\n.byte 0\n.popsection")
