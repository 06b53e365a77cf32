#include "runtime/readers.h"

#include "runtime/jvm_reader.h"

const struct runtime_reader *const runtime_readers[] = {
    &jvm_reader,
    NULL,
};
