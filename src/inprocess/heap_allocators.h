/*
 * The functions that jemalloc, tcmalloc and mimalloc have beside C's, and their `new` and `delete`,
 * which do not call malloc(). To export those would make a program believe that it has all three
 * allocators, so its references to the ones that it does have are changed.
 */
#pragma once

/** Once, before sampling begins. */
void heap_allocators_find(void);
/** After that, and whenever the loader may have added objects. The loader's lock is held. */
void heap_allocators_follow_loader(void);
