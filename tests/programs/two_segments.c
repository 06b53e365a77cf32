/* Has code in a section that the linker is told to put far from the rest. */
#include "spin.h"

__attribute__((noipa)) static void near_leaf(void)
{
    spin_here(0.06);
}

__attribute__((section(".far"), noipa)) static void far_caller(void)
{
    near_leaf();
    STAY();
}

int main(void)
{
    far_caller();
    return 0;
}
