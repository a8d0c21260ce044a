#include <Python.h>

int factor();

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "scale", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};

PyMODINIT_FUNC PyInit_scale() {
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddIntConstant(module, "factor", factor()) < 0) Py_CLEAR(module);
  return module;
}
