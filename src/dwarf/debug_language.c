#include "dwarf/debug_language.h"

#include <dwarf.h>

/* These are newer than some versions of dwarf.h. */
enum { CODE_CXX_17 = 0x2a, CODE_CXX_20, CODE_C_17, CODE_FORTRAN_18 };

enum debug_language debug_language_of(const struct debug_unit *unit,
                                      const struct debug_unit *fallback)
{
    uint64_t code = unit ? unit->root.fields[FIELD_LANGUAGE].number : 0;
    switch (code ?: fallback->root.fields[FIELD_LANGUAGE].number) {
    case DW_LANG_Mips_Assembler:
        return LANGUAGE_ASSEMBLY;
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case CODE_C_17:
    case DW_LANG_ObjC:
        return LANGUAGE_C;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case CODE_CXX_17:
    case CODE_CXX_20:
        return LANGUAGE_CXX;
    case DW_LANG_Fortran77:
    case DW_LANG_Fortran90:
    case DW_LANG_Fortran95:
    case DW_LANG_Fortran03:
    case DW_LANG_Fortran08:
    case CODE_FORTRAN_18:
        return LANGUAGE_FORTRAN;
    case DW_LANG_Go:
        return LANGUAGE_GO;
    default:
        return LANGUAGE_OTHER;
    }
}
