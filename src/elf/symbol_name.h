/* What compilers say in a symbol's name: whose copy it is, and whether other files may have it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The length of the function's own name, without the suffixes of clones and parts (.constprop.0,
 * .cold), and without the numbers that keep namesakes apart (.lto_priv.1, .omp_outlined..2).
 */
size_t symbol_stem_length(const char *name);
/** The length without a final .cold or .cold.N. */
size_t symbol_length_without_cold(const char *name);
/** Remove the suffixes that only make a local name unique, and differ in each build: .llvm.N,
 * .__uniq.N and $HASH. */
void symbol_remove_hashes(char *name);
/** Equal for the symbols of one function, and different for namesakes that a compiler numbered. */
uint64_t symbol_serial(const char *name);
/** Whether it names the bytes that the kernel keeps before a function, for CFI or patching. */
bool symbol_is_padding(const char *name);
/** The length without the number that GCC gives a nested function, as in inner.0. */
size_t symbol_length_without_number(const char *name);
/** Whether it looks as those do to which only DWARF gives their Fortran names: MAIN__, solve_,
 * inner.0. */
bool symbol_may_be_fortran(const char *name);
bool symbol_is_mangled(const char *name);
/** False if its mangling proves that a program has only one function of this name. */
bool symbol_may_be_internal(const char *name);
