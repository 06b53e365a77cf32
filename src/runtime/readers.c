#include "runtime/readers.h"

#include "runtime/art_reader.h"
#include "runtime/jvm_reader.h"
#include "runtime/python_reader.h"
#include "runtime/v8_reader.h"

const struct runtime_reader *const runtime_readers[] = {
    &python_reader, &jvm_reader, &v8_reader, &art_reader, NULL,
};
