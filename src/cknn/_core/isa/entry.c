/* Where Python enters a build of the kernels. Tools such as pydoc import every module that they find,
 * so a build that this CPU cannot run has to refuse before the first of its instructions.
 *
 * setup.py compiles this file with no instruction set's flags, and defines ENTRY and IS_SUPPORTED. */
#include <Python.h>

#include "simd/cpu.h"

PyObject *PyInit_kernels(void);

PyMODINIT_FUNC ENTRY(void) {
    if (IS_SUPPORTED) return PyInit_kernels();
    PyErr_SetString(PyExc_ImportError, "this build of cknn's kernels needs instructions that the CPU lacks");
    return NULL;
}
