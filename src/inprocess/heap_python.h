/* CPython serves small objects from arenas of its own, so malloc() never sees them. */
#pragma once

/** Before Python starts: stand in front of that allocator, if the process has one. */
void heap_python_wrap(void);
