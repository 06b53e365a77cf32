/* A program with Python inside. It names a type, and so gets a copy of that from a shared one. */
#include <Python.h>

int main(int argc, char **argv)
{
    return strcmp(PyCode_Type.tp_name, "code") == 0 ? Py_BytesMain(argc, argv) : 1;
}
